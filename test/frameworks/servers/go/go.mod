module travel

go 1.26.0

require github.com/a2aproject/a2a-go/v2 v2.7.0

require (
	github.com/google/uuid v1.6.0 // indirect
	golang.org/x/sync v0.22.0 // indirect
)
