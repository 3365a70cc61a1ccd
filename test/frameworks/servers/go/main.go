// The official Go SDK. Takes --rest to serve HTTP+JSON.
package main

import (
	"context"
	"flag"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2asrv"
	"github.com/a2aproject/a2a-go/v2/a2asrv/push"
	"github.com/a2aproject/a2a-go/v2/a2asrv/taskstore"
)

func main() {
	isRest := flag.Bool("rest", false, "serve HTTP+JSON in place of JSON-RPC")
	flag.Parse()
	address := "127.0.0.1:" + os.Getenv("PORT")

	sender := push.NewHTTPPushSender(&push.HTTPSenderConfig{
		// By default it pushes to no loopback address.
		AllowPrivateNetworks: true,
		// A task waits for each of its pushes. With the default of 30 s, one whose pushes hang takes five minutes.
		Timeout: 5 * time.Second,
	})
	// It lists tasks only for a caller that has a name.
	store := taskstore.NewInMemory(&taskstore.InMemoryStoreConfig{
		Authenticator: func(context.Context) (string, error) { return "traveller", nil },
	})
	handler := a2asrv.NewHandler(booker{}, a2asrv.WithTaskStore(store), a2asrv.WithPushNotifications(push.NewInMemoryStore(), sender))
	binding, routes := a2a.TransportProtocolJSONRPC, a2asrv.NewJSONRPCHandler(handler)
	if *isRest {
		binding, routes = a2a.TransportProtocolHTTPJSON, a2asrv.NewRESTHandler(handler)
	}

	http.Handle("/", routes)
	http.Handle(a2asrv.WellKnownAgentCardPath, a2asrv.NewStaticAgentCardHandler(&a2a.AgentCard{
		Name:                "travel",
		Description:         "Books flights.",
		Version:             "1",
		SupportedInterfaces: []*a2a.AgentInterface{a2a.NewAgentInterface("http://"+address, binding)},
		Capabilities:        a2a.AgentCapabilities{Streaming: true, PushNotifications: true},
		DefaultInputModes:   []string{"text/plain"},
		DefaultOutputModes:  []string{"text/plain"},
	}))
	log.Fatal(http.ListenAndServe(address, nil))
}
