package drive

import (
	"errors"
	"fmt"

	"consoled/ports/dialect"
	"consoled/ports/text"
	"consoled/ports/track"
)

// The ways in which typing fails that need no details. None of this package's errors quotes
// a line that was to be typed, since it may hold a secret.
var (
	ErrTimeout    = errors.New("timed out")
	ErrLogin      = errors.New("the device has gone to its login: attach and log in")
	ErrGarbled    = errors.New("the echo differed from the line, so it was erased and not entered")
	ErrNoEcho     = errors.New("the device is silent: it echoed nothing, so the line was not entered")
	ErrUnfinished = errors.New("the shell waits for the rest of the command: attach, and finish it or press Ctrl-C")
)

// A NotReadyError says why nothing was sent.
type NotReadyError struct{ Status track.Status }

// Wakeable reports whether Wake would send a return.
func (e *NotReadyError) Wakeable() bool {
	return e.Status.State == "" || e.Status.State == dialect.Output || e.Status.State == dialect.PressReturn
}

func (e *NotReadyError) Error() string {
	switch s := e.Status; {
	case s.State == "":
		return "the device has printed nothing yet, so its state is not known"
	case s.State == dialect.Output:
		return "the device is busy, or at a prompt that is not recognised"
	case s.State == dialect.PressReturn:
		return "the device waits for a return before it shows a prompt"
	case s.State == dialect.Login, s.State == dialect.Password:
		return "the device is at a " + string(s.State) + " prompt: attach and log in"
	case s.State == dialect.Pager:
		return "the device is in a pager: attach and leave it"
	case s.State == dialect.Confirm:
		return (&QuestionError{Text: s.Prompt}).Error()
	case s.Prompt == "":
		return "the device is counting down to boot"
	default:
		return "the device is in the middle of a line: attach, and finish or erase it"
	}
}

// A RejectedError is a line that the device refused.
type RejectedError struct{ Said string }

func (e *RejectedError) Error() string { return "the device rejected it: " + text.Safe(e.Said) }

// A QuestionError is a question that the device has asked, and that is left for a person.
type QuestionError struct {
	Text   string
	Secret bool // it asks for a password
}

func (e *QuestionError) Error() string {
	return fmt.Sprintf("the device asks %q: attach to answer", text.Safe(e.Text))
}

// A LineError is why a paste stopped at a line, counted from 1.
type LineError struct {
	Line int
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *LineError) Unwrap() error { return e.Err }

// isAnswer reports whether err comes from a device that has answered and now waits.
func isAnswer(err error) bool {
	_, rejected := errors.AsType[*RejectedError](err)
	_, asked := errors.AsType[*QuestionError](err)
	return rejected || asked || errors.Is(err, ErrLogin) || errors.Is(err, ErrUnfinished)
}
