package notify

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/ports/dialect"
	"consoled/ports/redact"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func rules() *redact.Rules { return redact.New(must(dialect.Load("")), []byte("key")) }

// hidden is s with the placeholder of the tests' one secret in place of X.
func hidden(s string) string {
	return strings.ReplaceAll(s, "secret X", strings.TrimPrefix(rules().Text("enable secret hunter2"), "enable "))
}

func start(t *testing.T, settings string, rack func() event.Rack) (*Notifier, *strings.Builder) {
	var log strings.Builder
	n := New(Options{Bus: &event.Bus{}, Rack: rack, Host: func() string { return "rack a3" }, Log: slog.New(slog.NewTextHandler(&log, nil)),
		Redactor: rules()})
	if err := n.Apply(must(config.Parse(strings.NewReader(settings), ""))); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	return n, &log
}

func contains(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, part := range want {
		if !strings.Contains(got, part) {
			t.Errorf("no %q in:\n%s", part, got)
		}
	}
}

func TestSyslogOverTLS(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	_ = os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw}), 0o600)
	listener := must(tls.Listen("tcp", "127.0.0.1:0", certified.TLS))
	defer listener.Close()
	n, _ := start(t, fmt.Sprintf("[syslog]\nurl = 'tls://%s'\nlines = true\nca_file = %q", listener.Addr(), authority), nil)

	at := time.Date(2027, 1, 2, 3, 4, 5, 6000, time.UTC)
	n.Bus.Events.Publish(event.Event{Port: "core1", Time: at, Kind: event.Alert, Count: 1, Subject: "hunter2", Line: "enable secret hunter2"})
	conn := must(listener.Accept())
	defer conn.Close()
	in := bufio.NewReader(conn)
	expect := func(want string) {
		t.Helper()
		want = hidden(want)
		var size int
		must(fmt.Fscanf(in, "%d", &size))
		message := make([]byte, 1+size)
		must(io.ReadFull(in, message))
		if got := string(message[1:]); got != want {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
	const header = ">1 2027-01-02T03:04:05.000006Z rack_a3 consoled - "
	expect("<132" + header + `event - port=core1 kind=alert count=1 subject="" note="" line="enable secret X"`)
	n.Bus.Audit.Publish(event.Audit{Time: at, Actor: event.Actor{User: `a" role="admin`}, Action: "exec", Detail: "enable secret hunter2\n<0>1"})
	expect("<86" + header + `audit - user="a\" role=\"admin" role="" from="" action="exec" port="" detail="enable secret X\n<0>1"`)
	for _, line := range []string{"bWlkZGxlIG9mIGEga2V5", "\x1b[2J %s enable secret hunter2", strings.Repeat("é", 2000)} {
		n.Bus.Lines.Publish(event.Line{Port: "core1", Time: at, Text: line})
	}
	expect("<134" + header + "line - \ufeffcore1: \ufffd[2J %s enable secret X")
	expect("<134" + header + "line - \ufeffcore1: " + strings.Repeat("é", 987) + "…")
}

func TestAnOverrunIsReportedBeforeAnyLaterValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var topic event.Topic[int]
		var got []int
		stalled := make(chan struct{})
		follow(t.Context(), &sync.WaitGroup{}, &topic, func(v int) { <-stalled; got = append(got, v) }, func(int) { got = append(got, -1) })
		for v := range 2 * busDepth {
			topic.Publish(v)
			synctest.Wait()
		}
		close(stalled)
		synctest.Wait()
		topic.Publish(5000)
		synctest.Wait()
		if !slices.Equal(got, []int{0, -1, 5000}) {
			t.Errorf("got %v", got)
		}
	})
}

func TestAnOutageKeepsWhatMattersInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		box, back := newOutbox(&atomic.Uint64{}, slog.New(slog.NewTextHandler(&log, nil))), time.Now().Add(time.Hour)
		for i := range 2 * outboxSize {
			box.putMinor(fmt.Sprintf("%05d", i))
		}
		box.put("audit")
		var got []string
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour+2*lastRetry)
		defer cancel()
		box.deliver(ctx, 7, func(_ context.Context, batch []string) error {
			if time.Now().Before(back) {
				return errors.New("no route")
			}
			got = append(got, batch...)
			return nil
		})
		if len(got)+int(box.drops.Load()) != 2*outboxSize+1 || !slices.IsSorted(got) || got[len(got)-1] != "audit" || strings.Count(log.String(), "\n") != 2 {
			t.Errorf("%d sent, %d dropped, log:\n%s", len(got), box.drops.Load(), &log)
		}
	})
}

func TestWebhook(t *testing.T) {
	posts := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct{ Text string }
		_ = json.NewDecoder(r.Body).Decode(&body)
		posts <- body.Text
	}))
	defer server.Close()
	n, _ := start(t, fmt.Sprintf("[webhook]\nurl = %q", server.URL), nil)
	n.Bus.Events.Publish(event.Event{ID: 1, Port: "core1", Kind: event.LinkUp})
	crash := event.Event{ID: 2, Port: "core1", Kind: event.Crash, Line: "```\n<!channel> enable secret hunter2"}
	n.Bus.Events.Publish(crash)
	if got, want := <-posts, "```\nJan 1 00:00:00 UTC rack a3 core1 crash: ''' &lt;!channel&gt; enable "+strings.NewReplacer("<", "&lt;", ">", "&gt;").Replace(hidden("secret X"))+"\n```"; got != want {
		t.Errorf("got %q", got)
	}
	n.Bus.Events.Publish(crash)
	n.Bus.Approvals.Publish(event.Approval{ID: "7", Port: "core1", Proposer: "bot", Steps: 2})
	got := <-posts
	if contains(t, got, "core1 bot waits for approval (2 steps): approvals show 7"); strings.Contains(got, "crash") {
		t.Errorf("a repeat was posted: %q", got)
	}
	if line := n.postLine(time.Time{}, "core1", strings.Repeat("&", maxPostLine)); len(line) > maxPostLine {
		t.Errorf("a line grew to %d bytes, so Slack would split its post", len(line))
	}
}

func TestAWebhooksAddressIsNotInItsErrors(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	if err := post(t.Context(), server.Client(), server.URL+"/hunter2", nil); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestMetricsAndHealth(t *testing.T) {
	var fault atomic.Value
	fault.Store("")
	n, log := start(t, "[metrics]\nlisten = '127.0.0.1:0'", func() event.Rack {
		return event.Rack{Fault: fault.Load().(string), Ports: []event.PortStatus{{Name: "a\"}\n\\", Connected: true, Received: 12345678901}}}
	})
	address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(log.String())[1]
	get := func(path string) string {
		response := must(http.Get("http://" + address + path))
		defer response.Body.Close()
		return fmt.Sprintf("%d %s", response.StatusCode, must(io.ReadAll(response.Body)))
	}
	for _, e := range []event.Event{{ID: 2, Kind: event.LinkDown}, {ID: 2, Kind: event.LinkDown}, {ID: 1, Kind: event.Crash}} {
		n.Bus.Events.Publish(e)
	}
	for !strings.Contains(get("/metrics"), `kind="crash"} 1`) {
		time.Sleep(time.Millisecond)
	}
	contains(t, get("/metrics"), `kind="link-down"} 1`, `consoled_port_received_bytes_total{port="a\"} \\"} 12345678901`,
		"# TYPE consoled_port_connected gauge", "process_resident_memory_bytes")
	contains(t, get("/healthz"), "200 ok")
	fault.Store("disk full")
	contains(t, get("/healthz"), "503 not recording: disk full")

	n.Close()
	must(net.Listen("tcp", address)).Close()
}
