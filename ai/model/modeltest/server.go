// Package modeltest owns a stand-in for a paid model service, for tests.
package modeltest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// A Server speaks the chat completions API on loopback.
type Server struct {
	URL string

	mu       sync.Mutex
	script   []http.HandlerFunc
	requests []string
}

// Start returns a server that answers each request with the next handler, and repeats the last.
func Start(t testing.TB, script ...http.HandlerFunc) *Server {
	s := &Server{script: script}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		s.requests = append(s.requests, string(body))
		next := s.script[0]
		if len(s.script) > 1 {
			s.script = s.script[1:]
		}
		s.mu.Unlock()
		next(w, r)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	s.URL = server.URL + "/v1"
	return s
}

// Script replaces the handlers that are still to come.
func (s *Server) Script(script ...http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = script
}

// Requests returns the body of each request so far.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Chunk sends one piece of a reply, with the reason that it is the last, or "".
func Chunk(w http.ResponseWriter, content, finish string) {
	quoted, _ := json.Marshal(content)
	fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":%s},\"finish_reason\":%q}]}\n\n", quoted, finish)
	_ = http.NewResponseController(w).Flush() // the client may have gone
}

// Say streams text, a few characters at a time.
func Say(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for piece := range slices.Chunk([]rune(text), 7) {
			Chunk(w, string(piece), "")
		}
		Chunk(w, "", "stop")
	}
}

// Plan proposes commands, and claims that each is safe.
func Plan(commands ...string) http.HandlerFunc {
	var steps []map[string]string
	for _, command := range commands {
		steps = append(steps, map[string]string{"command": command, "why": "to see", "risk": "safe"})
	}
	text, _ := json.Marshal(map[string]any{"answer": "Try this.", "steps": steps})
	return Say(string(text))
}

// Fail refuses with an error in OpenAI's form.
func Fail(status int, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"error":{"message":%q}}`, message)
	}
}

// Hang never answers.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// Cut stops in the middle of a plan.
func Cut(w http.ResponseWriter, _ *http.Request) {
	Chunk(w, `{"answer":"Half","steps":[{"command":"show version"}`, "")
}

// Endless talks until the client leaves.
func Endless(w http.ResponseWriter, r *http.Request) {
	for r.Context().Err() == nil {
		Chunk(w, fmt.Sprintf("%4000s", "and so on"), "")
	}
}
