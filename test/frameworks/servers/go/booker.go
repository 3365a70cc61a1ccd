package main

import (
	"context"
	"errors"
	"iter"
	"os"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
)

// Slow enough that a subscription opens in mid-answer, and that the pieces of several tasks interleave.
const pause = 300 * time.Millisecond

// booker plays the prompts of ../../tests/prompts.ts.
type booker struct{}

func (booker) Execute(ctx context.Context, task *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		prompt := task.Message.Parts[0].Text()
		if task.StoredTask != nil {
			prompt = "Fly to " + prompt
		} else if !yield(a2a.NewSubmittedTask(task, task.Message), nil) {
			return
		}
		if !yield(a2a.NewStatusUpdateEvent(task, a2a.TaskStateWorking, nil), nil) || !rest(ctx) {
			return
		}
		city, hasCity := strings.CutPrefix(prompt, "Fly to ")
		file, mustWait := strings.CutPrefix(prompt, "Wait for ")
		switch {
		case hasCity:
			book(ctx, task, city, yield)
		case mustWait:
			if waitForFile(ctx, file) {
				book(ctx, task, "Paris", yield)
			}
		case prompt == "Fail":
			yield(say(task, a2a.TaskStateFailed, "No seats"), nil)
		case prompt == "Crash":
			if yield(a2a.NewArtifactEvent(task, a2a.NewTextPart("Flight ")), nil) && rest(ctx) {
				yield(nil, errors.New("out of order"))
			}
		default:
			yield(say(task, a2a.TaskStateInputRequired, "Which city?"), nil)
		}
	}
}

func (booker) Cancel(_ context.Context, task *a2asrv.ExecutorContext) iter.Seq2[a2a.Event, error] {
	return func(yield func(a2a.Event, error) bool) {
		yield(a2a.NewStatusUpdateEvent(task, a2a.TaskStateCanceled, nil), nil)
	}
}

// book gives the answer in pieces. One comes twice, which is no duplicate.
func book(ctx context.Context, task *a2asrv.ExecutorContext, city string, yield func(a2a.Event, error) bool) {
	first := a2a.NewArtifactEvent(task, a2a.NewTextPart("Flight "))
	if !yield(first, nil) {
		return
	}
	for _, piece := range []string{"2", "2", "4 ", "to " + city} {
		if !rest(ctx) || !yield(a2a.NewArtifactUpdateEvent(task, first.Artifact.ID, a2a.NewTextPart(piece)), nil) {
			return
		}
	}
	yield(a2a.NewStatusUpdateEvent(task, a2a.TaskStateCompleted, nil), nil)
}

func say(task *a2asrv.ExecutorContext, state a2a.TaskState, text string) a2a.Event {
	return a2a.NewStatusUpdateEvent(task, state, a2a.NewMessageForTask(a2a.MessageRoleAgent, task, a2a.NewTextPart(text)))
}

// waitForFile returns false if the task is canceled first.
func waitForFile(ctx context.Context, file string) bool {
	for rest(ctx) {
		if _, err := os.Stat(file); err == nil {
			return true
		}
	}
	return false
}

// rest returns false if the task is canceled during the pause.
func rest(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
