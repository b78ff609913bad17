package notify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/time/rate"

	"consoled/internal/config"
	"consoled/internal/event"
	"consoled/ports/text"
)

// Slack takes one post a second, and splits one of more than 4,000 characters.
const (
	postEvery    = time.Second
	linesPerPost = 10
	maxPostLine  = 380
)

func (n *Notifier) startWebhook(ctx context.Context, workers *sync.WaitGroup, c config.Webhook) error {
	box := newOutbox(&n.webhookDrops, n.Log.With("to", "webhook"))
	fresh := firstSight()
	follow(ctx, workers, &n.Bus.Events, func(e event.Event) {
		wanted := slices.Contains(c.Events, e.Kind) || c.Events == nil && (e.Kind.Serious() || e.Kind == event.Unplugged)
		if wanted && fresh(e) {
			e = n.Redactor.Event(e)
			box.putMinor(n.postLine(e.Time, e.Port, fmt.Sprintf("%s: %s", e.Kind, cmp.Or(e.Line, e.Note))))
		}
	}, nil)
	follow(ctx, workers, &n.Bus.Approvals, func(a event.Approval) {
		box.put(n.postLine(time.Now(), a.Port, fmt.Sprintf("%s waits for approval (%s): approvals show %s",
			a.Proposer, english.Plural(a.Steps, "step", ""), a.ID)))
	}, nil)
	client := &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	pace := rate.NewLimiter(rate.Every(postEvery), 1)
	workers.Go(func() {
		box.deliver(ctx, linesPerPost, func(ctx context.Context, lines []string) error {
			if err := pace.Wait(ctx); err != nil {
				return err
			}
			return post(ctx, client, c.URL, lines)
		})
	})
	return nil
}

// postLine words one line of a code block. Markup and @mentions are dead there, as long as
// nothing ends the block or opens one of Slack's <control sequences>.
func (n *Notifier) postLine(at time.Time, port, message string) string {
	line := text.Safe(fmt.Sprintf("%s %s %s %s", at.Format("Jan 2 15:04:05 MST"), n.Host(), port, message))
	return clip(strings.NewReplacer("`", "'", "&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(line), maxPostLine)
}

func post(ctx context.Context, client *http.Client, address string, lines []string) error {
	body, err := json.Marshal(map[string]any{"text": "```\n" + strings.Join(lines, "\n") + "\n```", "unfurl_links": false, "unfurl_media": false})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "consoled")
	response, err := client.Do(request)
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		return withAddress.Err // a webhook's address is its password
	} else if err != nil {
		return err
	}
	response.Body.Close()
	switch status := response.StatusCode; {
	case status < 300:
		return nil
	case status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return fmt.Errorf("HTTP status %d", status)
	default:
		return fmt.Errorf("%w with HTTP status %d: check webhook.url", errRejected, status)
	}
}
