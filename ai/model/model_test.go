package model

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"consoled/ai/model/modeltest"
	"consoled/internal/config"
)

const testKey = "sk-test-0123456789"

func engineFor(t *testing.T, layers ...config.Values) Engine {
	t.Helper()
	keyFile := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(keyFile, []byte("\ufeff"+testKey+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	profile, err := config.Decode[config.Profile](append([]config.Values{{"model": "m", "retries": 0, "api_key_file": keyFile}}, layers...)...)
	if err != nil {
		t.Fatal(err)
	}
	engine, err := New(profile)
	if err != nil {
		t.Fatal(err)
	}
	return engine
}

func discard(string) {}

func raw(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func TestEachFailureIsOneClearError(t *testing.T) {
	limited := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Retry-After", "3600")
		modeltest.Fail(429, "slow down")(w, r)
	}
	for name, c := range map[string]struct {
		server  http.HandlerFunc
		profile config.Values
		want    string
	}{
		"timeout":         {modeltest.Hang, config.Values{"timeout": "50ms"}, "within 50ms"},
		"401":             {modeltest.Fail(401, "bad key "+testKey), nil, "refused the key; check api_key_file or api_key_env (HTTP 401): bad key [key]"},
		"404":             {http.NotFound, nil, "check base_url and model"},
		"429 for an hour": {limited, config.Values{"retries": 3}, "is limiting requests"},
		"500":             {modeltest.Fail(500, strings.Repeat("boom ", 1000)), nil, "failed (HTTP 500): boom"},
		"cut":             {modeltest.Cut, nil, "cut off before its end"},
		"endless":         {modeltest.Endless, nil, "went past 128 KiB"},
		"endless line":    {raw(strings.Repeat("x", maxStream+1)), nil, "does not end"},
		"bad chunk":       {raw("data: {oops\n\n"), nil, "malformed JSON"},
		"200 with error":  {raw(`{"error":{"message":"no credit"}}`), nil, "failed: no credit"},
		"error mid-way":   {raw(`data: {"id":"1","error":{"message":"overloaded"},"choices":[]}` + "\n\n"), nil, "failed: overloaded"},
		"web page":        {raw("<html>log in</html>"), nil, "check base_url"},
		"out of tokens":   {func(w http.ResponseWriter, _ *http.Request) { modeltest.Chunk(w, "{", "length") }, nil, "raise max_tokens"},
		"empty":           {modeltest.Say(""), nil, "was empty"},
		"redirect":        {http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP, nil, "redirects to"},
		"no key":          {modeltest.Say("hi"), config.Values{"api_key_file": "", "api_key_env": "CONSOLED_TEST_UNSET"}, "$CONSOLED_TEST_UNSET must hold the key"},
		"no program":      {modeltest.Say("hi"), config.Values{"engine": "claude", "program": filepath.Join(t.TempDir(), "claude")}, "cannot run Claude Code"},
	} {
		t.Run(name, func(t *testing.T) {
			server := modeltest.Start(t, c.server)
			reply, err := engineFor(t, c.profile, config.Values{"base_url": server.URL}).Reply(t.Context(), Request{}, discard)
			if err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > maxErrorText || len(reply.Steps) > 0 {
				t.Errorf("got %+v, %v; want an error with %q", reply, err, c.want)
			}
			if n := len(server.Requests()); n > 1 {
				t.Errorf("%d requests", n)
			}
		})
	}
}

func TestRetriesAndAdaptsToTheServer(t *testing.T) {
	var header http.Header
	server := modeltest.Start(t,
		func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Retry-After", "0")
			modeltest.Fail(429, "wait")(w, r)
		},
		modeltest.Fail(400, "Use 'max_completion_tokens' instead."),
		modeltest.Fail(400, "The provided JSON schema contains features not supported by xgrammar."),
		modeltest.Fail(400, "response_format does not support streaming"),
		func(w http.ResponseWriter, r *http.Request) {
			header = r.Header
			modeltest.Plan("show version")(w, r)
		})
	engine := engineFor(t, config.Values{"base_url": server.URL, "retries": 1, "user_agent": "rack/1", "language": "German"})
	reply, err := engine.Reply(t.Context(), Request{Language: "fr_FR"}, discard)
	if err != nil || len(reply.Steps) != 1 {
		t.Fatal(reply, err)
	}
	sent := server.Requests()
	for i, wants := range map[int][]string{1: {`"max_tokens":4096`, `"json_schema"`}, 3: {`"max_completion_tokens":4096`, `"json_object"`, "German"}} {
		for _, want := range wants {
			if !strings.Contains(sent[i], want) {
				t.Errorf("request %d lacks %s", i, want)
			}
		}
	}
	if header.Get("User-Agent") != "rack/1" || header.Get("Authorization") != "Bearer "+testKey {
		t.Errorf("headers: %v", header)
	}
}

func TestAnswerArrivesBeforeTheReplyEnds(t *testing.T) {
	heard := make(chan string, 8)
	server := modeltest.Start(t, func(w http.ResponseWriter, _ *http.Request) {
		modeltest.Chunk(w, `{"answer": "The link`, "")
		modeltest.Chunk(w, fmt.Sprintf(`", "question": %q}`, <-heard), "stop")
	})
	reply, err := engineFor(t, config.Values{"base_url": server.URL}).Reply(t.Context(), Request{}, func(piece string) { heard <- piece })
	if err != nil || reply.Question != "The link" {
		t.Fatal(reply, err)
	}
}

type panicking struct{ completer }

func (panicking) complete(context.Context, string, Request, func(string) error) error { panic("bug") }

func TestPanicEndsOnlyThatRequest(t *testing.T) {
	if _, err := (remote{completer: panicking{}}).Reply(t.Context(), Request{}, discard); err == nil || !strings.Contains(err.Error(), "crashed") {
		t.Fatal(err)
	}
}

func collect(text string, size int) (Reply, string) {
	var shown strings.Builder
	c := collector{answer: func(piece string) { shown.WriteString(piece) }}
	for runes := []rune(text); len(runes) > 0; runes = runes[min(size, len(runes)):] {
		_ = c.add(string(runes[:min(size, len(runes))]))
	}
	reply := c.finish()
	return reply, shown.String()
}

func TestRepliesAsModelsWriteThem(t *testing.T) {
	step := []Step{{Command: "show ver"}}
	for text, want := range map[string]Reply{
		`{"answer":"a \"b\"\n\u00e9\ud83d\ude00 ü\\"}`:                            {Answer: "a \"b\"\né😀 ü\\"},
		"```json\n{\"answer\":\"a\",\"steps\":[{\"command\":\"show ver\"}]}\n```": {Answer: "a", Steps: step},
		`<think>{"answer":"no"}</think> {"answer":"yes"}`:                         {Answer: "yes"},
		`{"steps":[{"command":"show ver"}],"answer":"late"}`:                      {Answer: "late", Steps: step},
		`{"answer":null,"question":"which?"}`:                                     {Question: "which?"},
		`Run {"steps":[{"command":"reload"}]}`:                                    {Answer: `Run {"steps":[{"command":"reload"}]}`},
		`{"diagnosis":"cable"}`:                                                   {Answer: `{"diagnosis":"cable"}`},
		`{}`:                                                                      {},
	} {
		for _, size := range []int{1, 3, 1000} {
			if got, shown := collect(text, size); !reflect.DeepEqual(got, want) || shown != want.Answer {
				t.Errorf("%s in pieces of %d: got %+v, showing %q", text, size, got, shown)
			}
		}
	}
	for _, text := range []string{
		`{"steps":[{"command":"reload"}]`,
		`{"steps":["reload"]}`,
		`{"steps":[` + strings.Repeat(`{"command":"x"},`, MaxSteps) + `{"command":"x"}]}`,
	} {
		if got, _ := collect(text, 5); got.Flaw == "" || len(got.Steps) > 0 {
			t.Errorf("%s: got %+v", text, got)
		}
	}
}

func FuzzReply(f *testing.F) {
	f.Add("a\n\"😀\"", 2)
	f.Add(`{"answer":"\ud83d`, 1)
	f.Fuzz(func(t *testing.T, text string, size int) {
		size, text = max(size, 1), string([]rune(text[:min(len(text), 4096)]))
		if reply, _ := collect(text, size); len(reply.Steps) > MaxSteps {
			t.Errorf("%d steps", len(reply.Steps))
		}
		object, _ := json.Marshal(Reply{Answer: text})
		if _, shown := collect(string(object), size); shown != text {
			t.Errorf("showed %q for %q", shown, text)
		}
	})
}

// script stands in for a vendor's program, which needs a paid account.
func script(t *testing.T, engine, body string) Engine {
	path := filepath.Join(t.TempDir(), engine)
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+body), 0o700); err != nil {
		t.Fatal(err)
	}
	return engineFor(t, config.Values{"engine": engine, "program": path})
}

func TestProgramsAreStoppedWhenTheyMisbehave(t *testing.T) {
	t.Setenv("CONSOLED_TEST_SECRET", "leaked")
	for _, c := range []struct{ engine, body, want string }{
		{"claude", `echo '{"type":"system","tools":["Bash"]}'; sleep 600`, "kept its tool Bash"},
		{"codex", `echo '{"type":"item.started","item":{"type":"command_execution"}}'; sleep 600`, "used a tool"},
		{"claude", `echo '{"type":"result","is_error":true,"result":"Not logged in"}'`, "Not logged in"},
		{"codex", `echo "[$CONSOLED_TEST_SECRET] $CODEX_API_KEY" >&2; exit 2`, "(exit status 2): [] [key]"},
		{"claude", `cat /dev/zero`, "went past"},
	} {
		if _, err := script(t, c.engine, c.body).Reply(t.Context(), Request{}, discard); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.body, err, c.want)
		}
	}
}

func TestAProgramsReplyIsItsLastWord(t *testing.T) {
	for engine, body := range map[string]string{
		"claude": `echo '{"type":"system","event":"word"}'; echo '{"type":"result","result":"final"}'`,
		"codex": `for text in first final; do echo '{"type":"item.completed","item":{"type":"agent_message","text":"'$text'"}}'; done
			echo '{"type":"turn.completed"}'`,
	} {
		if reply, err := script(t, engine, body).Reply(t.Context(), Request{}, discard); err != nil || reply.Answer != "final" {
			t.Errorf("%s: got %+v, %v", engine, reply, err)
		}
	}
}

func TestADestinationShowsNoPassword(t *testing.T) {
	for engine := range engines() {
		got := engineFor(t, config.Values{"engine": engine, "base_url": "https://ann:hunter2@proxy.example/v1"}).Destination()
		if !strings.HasPrefix(got, "https://proxy.example") {
			t.Errorf("%s goes to %s", engine, got)
		}
	}
}

func TestConfigErrorsNameTheLine(t *testing.T) {
	for source, want := range map[string]string{
		"[ai]\nprofile = 'locl'\n[ai.profiles.local]":                   `c.toml:1: ai: there is no profile "locl"; did you mean "local"?`,
		"\n[ai.profiles.a]\nengine = 'claud'":                           `c.toml:2: ai.profiles.a: there is no engine "claud"; did you mean "claude"?`,
		"[ai.profiles.a]\nbase_url = 'host:80'\nmodel = 'm'":            "base_url must be an address",
		"[ai.profiles.a]\nengine = 'claude'\nreasoning_effort = 'none'": "its lowest is low",
		"[ai.profiles.a]\napi_key_env = 'sk-proj-secretsecret'":         "looks like the key itself",
	} {
		c, err := config.Parse(strings.NewReader(source), "c.toml")
		if err == nil {
			err = Check(c)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", source, err, want)
		}
	}
}
