package notify

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/ports/text"
)

// The endpoint has no login, so it bounds what a caller can make it hold.
const (
	maxScrapers   = 16
	scrapeTimeout = 10 * time.Second
)

// An exporter serves /metrics and /healthz.
type exporter struct {
	*Notifier
	mu     sync.Mutex
	events map[string]float64 // by labels
}

func (n *Notifier) startMetrics(ctx context.Context, workers *sync.WaitGroup, c config.Metrics) error {
	listener, err := c.Listen.Listen("metrics.listen")
	if err != nil {
		return err
	}
	n.Log.Info("serving metrics", "address", listener.Addr().String())
	x, fresh := &exporter{Notifier: n, events: map[string]float64{}}, firstSight()
	follow(ctx, workers, &n.Bus.Events, func(e event.Event) {
		if fresh(e) {
			x.mu.Lock()
			defer x.mu.Unlock()
			x.events[labels("port", e.Port, "kind", string(e.Kind))]++
		}
	}, nil)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", x.serveMetrics)
	routes.HandleFunc("GET /healthz", x.serveHealth)
	var open atomic.Int32
	server := &http.Server{Handler: routes, ReadTimeout: scrapeTimeout, WriteTimeout: scrapeTimeout, MaxHeaderBytes: 16 << 10,
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateNew && open.Add(1) > maxScrapers {
				conn.Close()
			} else if state == http.StateClosed {
				open.Add(-1)
			}
		}}
	workers.Go(func() { _ = server.Serve(listener) }) // it retries until it is closed
	context.AfterFunc(ctx, func() { server.Close() })
	return nil
}

// serveHealth fails only for the server's own faults. An unplugged port is a metric.
func (x *exporter) serveHealth(w http.ResponseWriter, _ *http.Request) {
	switch rack := x.Rack(); {
	case rack.Starting:
		http.Error(w, "starting", http.StatusServiceUnavailable)
	case rack.Fault != "":
		http.Error(w, "not recording: "+text.Safe(rack.Fault), http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}

func (x *exporter) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	rack := x.Rack()
	one := func(value float64) map[string]float64 { return map[string]float64{"": value} }
	each := func(value func(event.PortStatus) float64) map[string]float64 {
		samples := map[string]float64{}
		for _, port := range rack.Ports {
			samples[labels("port", port.Name)] = value(port)
		}
		return samples
	}
	x.mu.Lock()
	events := maps.Clone(x.events)
	x.mu.Unlock()

	family(w, "recording_fault", "Whether a fault keeps output from being recorded.", one(flag(rack.Fault != "")))
	family(w, "users", "Users who can log in.", one(float64(rack.Users)))
	family(w, "approvals_waiting", "Proposals that wait for a person.", one(float64(rack.Approvals)))
	family(w, "port_connected", "Whether the port's line is open.", each(func(p event.PortStatus) float64 { return flag(p.Connected) }))
	family(w, "port_recording", "Whether the port is being recorded.", each(func(p event.PortStatus) float64 { return flag(p.Recording) }))
	family(w, "port_clients", "Clients attached to the port.", each(func(p event.PortStatus) float64 { return float64(p.Attached) }))
	family(w, "port_received_bytes_total", "Bytes from the device.", each(func(p event.PortStatus) float64 { return float64(p.Received) }))
	family(w, "port_sent_bytes_total", "Bytes to the device.", each(func(p event.PortStatus) float64 { return float64(p.Sent) }))
	family(w, "port_last_output_timestamp_seconds", "When the device last printed, or 0.",
		each(func(p event.PortStatus) float64 { return float64(max(p.LastOutput.Unix(), 0)) }))
	family(w, "events_total", "Events. Repeats that fold into one count once.", events)
	family(w, "notifications_dropped_total", "Messages that a full queue or a refusal cost.", map[string]float64{
		labels("to", "syslog"): float64(x.syslogDrops.Load()), labels("to", "webhook"): float64(x.webhookDrops.Load())})
	metrics.WriteProcMetrics(w)
	metrics.WriteFDMetrics(w)
}

// family writes one metric, whose samples are keyed by their labels.
func family(w io.Writer, name, help string, samples map[string]float64) {
	kind := "gauge"
	if strings.HasSuffix(name, "_total") {
		kind = "counter"
	}
	fmt.Fprintf(w, "# HELP consoled_%s %s\n# TYPE consoled_%[1]s %[3]s\n", name, help, kind)
	for _, key := range slices.Sorted(maps.Keys(samples)) {
		fmt.Fprintf(w, "consoled_%s%s %s\n", name, key, strconv.FormatFloat(samples[key], 'f', -1, 64))
	}
}

// labels takes names and values in turn. On Safe text, Go's quoting is that of Prometheus.
func labels(pairs ...string) string {
	var list []string
	for pair := range slices.Chunk(pairs, 2) {
		list = append(list, pair[0]+"="+strconv.Quote(text.Safe(pair[1])))
	}
	return "{" + strings.Join(list, ",") + "}"
}

func flag(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
