package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sashabaranov/go-openai"

	"consoled/internal/config"
	"consoled/internal/wake"
)

const (
	// maxStream bounds a response on the wire, where each token costs some 250 bytes.
	maxStream = 16 << 20
	// maxSilence is how many keep-alive lines a server may send between two tokens.
	maxSilence   = 10_000
	firstBackoff = 500 * time.Millisecond
)

var errCut = errors.New("the reply was cut off before its end; ask again")

// A server is anything that speaks OpenAI's chat completions API.
type server struct {
	profile config.Profile
	origin  string
}

func newServer(profile config.Profile) (completer, error) {
	where, err := origin(profile.BaseURL)
	if err == nil && profile.Model == "" {
		err = errors.New("model is missing")
	}
	return server{profile, where}, err
}

func (s server) Destination() string { return s.origin }

func (s server) complete(ctx context.Context, key string, request Request, add func(string) error) error {
	stream, err := s.open(ctx, key, request)
	if err != nil {
		return s.explain(err)
	}
	defer stream.Close()
	for received := false; ; received = true {
		raw, err := stream.RecvRaw()
		switch {
		case errors.Is(err, io.EOF) && !received:
			return fmt.Errorf("%s answered, but not with a stream of chat completions; check base_url", s.origin)
		case err != nil:
			return s.explain(err)
		}
		// Gateways report a failure in mid-stream in a field that the library's type lacks.
		var chunk struct {
			Choices []openai.ChatCompletionStreamChoice
			Error   *openai.APIError
		}
		if err := json.Unmarshal(raw, &chunk); err != nil {
			return errors.New("the server sent malformed JSON")
		}
		if chunk.Error != nil {
			return s.explain(chunk.Error)
		}
		for _, choice := range chunk.Choices {
			if err := add(choice.Delta.Content + choice.Delta.Refusal); err != nil {
				return err
			}
			switch choice.FinishReason {
			case "", openai.FinishReasonNull:
			case openai.FinishReasonStop, "eos":
				return nil
			case openai.FinishReasonLength:
				return errors.New("the reply was cut off at its limit of tokens; raise max_tokens or lower context in the profile")
			default:
				return fmt.Errorf("the server ended the reply early (%s)", choice.FinishReason)
			}
		}
	}
}

// open starts the stream, giving up each option that this server turns out not to take.
func (s server) open(ctx context.Context, key string, request Request) (*openai.ChatCompletionStream, error) {
	settings := openai.DefaultConfig(key)
	settings.BaseURL = s.profile.BaseURL
	settings.HTTPClient = s
	settings.EmptyMessagesLimit = maxSilence
	client := openai.NewClientWithConfig(settings)

	chat := openai.ChatCompletionRequest{
		Model:           s.profile.Model,
		MaxTokens:       s.profile.MaxTokens, //nolint:staticcheck // the only spelling that Ollama and DeepSeek know
		ReasoningEffort: s.profile.ReasoningEffort,
		Messages:        []openai.ChatCompletionMessage{{Role: openai.ChatMessageRoleSystem, Content: request.system()}},
		ResponseFormat: &openai.ChatCompletionResponseFormat{
			Type:       openai.ChatCompletionResponseFormatTypeJSONSchema,
			JSONSchema: &openai.ChatCompletionResponseFormatJSONSchema{Name: "reply", Schema: json.RawMessage(replySchema), Strict: true},
		},
	}
	for _, message := range request.messages() {
		chat.Messages = append(chat.Messages, openai.ChatCompletionMessage{Role: string(message.Role), Content: message.Content})
	}
	for {
		stream, err := client.CreateChatCompletionStream(ctx, chat)
		status, message := refusal(err)
		objectsTo := func(word string) bool {
			return (status == http.StatusBadRequest || status == http.StatusUnprocessableEntity) && strings.Contains(message, word)
		}
		switch {
		case chat.MaxCompletionTokens != s.profile.MaxTokens &&
			(errors.Is(err, openai.ErrReasoningModelMaxTokensDeprecated) || objectsTo("max_completion_tokens")):
			chat.MaxTokens, chat.MaxCompletionTokens = 0, s.profile.MaxTokens //nolint:staticcheck // as above
		case chat.ResponseFormat == nil || !objectsTo("response_format") && !objectsTo("schema"):
			return stream, err
		case chat.ResponseFormat.JSONSchema != nil:
			chat.ResponseFormat = &openai.ChatCompletionResponseFormat{Type: openai.ChatCompletionResponseFormatTypeJSONObject}
		default:
			chat.ResponseFormat = nil
		}
	}
}

// Do gives the library what it lacks: a User-Agent, retries and a bound on the response.
func (s server) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("User-Agent", s.profile.UserAgent)
	request.Header.Del("Connection")
	request.Close = true // an idle connection would keep timers running
	// A redirect would take console output to a place that the notice did not name.
	client := http.Client{CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		return fmt.Errorf("it redirects to %s; put that in base_url if you trust it", next.URL.Redacted())
	}}
	ctx := request.Context()
	deadline, _ := ctx.Deadline()
	for attempt := 0; ; attempt++ {
		response, err := client.Do(request)
		if err != nil {
			return nil, err
		}
		wait := cmp.Or(retryAfter(response.Header), firstBackoff<<min(attempt, 6))
		passing := response.StatusCode == http.StatusTooManyRequests || response.StatusCode >= http.StatusInternalServerError
		if !passing || attempt >= s.profile.Retries || wait >= time.Until(deadline) {
			// The library drops a last line that has no end, and never closes a failed response.
			body := io.MultiReader(http.MaxBytesReader(nil, response.Body, maxStream), strings.NewReader("\n"))
			context.AfterFunc(ctx, func() { response.Body.Close() })
			bounded := *response
			bounded.Body = io.NopCloser(body)
			return &bounded, nil
		}
		response.Body.Close()
		if !wake.After(ctx, wait) {
			return nil, ctx.Err()
		}
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
}

// retryAfter reads both forms of the header (RFC 9110, 10.2.3). It is 0 where there is none.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return max(time.Duration(seconds)*time.Second, time.Millisecond)
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}

// refusal returns the status and the words with which a server refused, if it did.
func refusal(err error) (status int, message string) {
	if api, ok := errors.AsType[*openai.APIError](err); ok && api.Message != "" {
		return api.HTTPStatusCode, api.Message
	}
	if other, ok := errors.AsType[*openai.RequestError](err); ok {
		return other.HTTPStatusCode, strings.TrimSpace(string(other.Body))
	}
	return 0, ""
}

func (s server) explain(err error) error {
	status, message := refusal(err)
	said := func(what string) error {
		return fmt.Errorf("%s %s (HTTP %d): %s", s.origin, what, status, cmp.Or(message, http.StatusText(status)))
	}
	_, endless := errors.AsType[*http.MaxBytesError](err)
	unreachable, failedToConnect := errors.AsType[*url.Error](err)
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return said("refused the key; check api_key_file or api_key_env")
	case status == http.StatusNotFound:
		return said("has no such path or model; check base_url and model")
	case status == http.StatusTooManyRequests:
		return said("is limiting requests; try again later")
	case status >= http.StatusInternalServerError:
		return said("failed")
	case status != 0:
		return said("refused the request")
	case message != "":
		return fmt.Errorf("%s failed: %s", s.origin, message)
	case endless || errors.Is(err, openai.ErrTooManyEmptyStreamMessages):
		return errors.New("the server's response does not end, and was cut off")
	case failedToConnect:
		return fmt.Errorf("cannot reach %s: %w", s.origin, unreachable.Err)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return errCut
	}
	return err
}
