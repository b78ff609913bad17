package model

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	// MaxSteps is the length of the longest plan.
	MaxSteps = 8
	// MaxReply bounds the text of one reply, in bytes.
	MaxReply = 128 << 10
)

var errTooLong = fmt.Errorf("the reply went past %d KiB and was cut off", MaxReply>>10)

// A Reply is what an engine says. All of it is untrusted.
type Reply struct {
	Answer   string `json:"answer,omitempty"`
	Question string `json:"question,omitempty"`
	Steps    []Step `json:"steps,omitempty"`
	// Flaw says why no plan was taken from a reply that may have meant one.
	Flaw string `json:"-"`
}

// A Step is one command of a plan, with the risk that its author claims for it.
type Step struct {
	Command string `json:"command"`
	Why     string `json:"why"`
	Risk    string `json:"risk"`
}

// replySchema requires every field, as strict servers insist; an unused one is left empty.
const replySchema = `{"type":"object","additionalProperties":false,"required":["answer","question","steps"],"properties":{
"answer":{"type":"string"},
"question":{"type":"string"},
"steps":{"type":"array","maxItems":8,"items":{"type":"object","additionalProperties":false,"required":["command","why","risk"],"properties":{
"command":{"type":"string"},"why":{"type":"string"},"risk":{"type":"string","enum":["safe","caution","destructive"]}}}}}}`

// parse reads a whole reply. Text that is not the agreed object is an answer and nothing more.
func parse(text string) Reply {
	text, _ = afterThinking(text)
	text = strings.TrimSpace(text)
	object := unfenced(text)
	if !strings.HasPrefix(object, "{") {
		return Reply{Answer: text}
	}
	var reply Reply
	if err := json.Unmarshal([]byte(object), &reply); err != nil {
		return Reply{Answer: text, Flaw: "the reply is malformed JSON, so no plan was taken from it"}
	}
	reply.Steps = slices.DeleteFunc(reply.Steps, func(s Step) bool { return strings.TrimSpace(s.Command) == "" })
	if len(reply.Steps) > MaxSteps {
		// Cutting it short could drop the step that undoes or verifies the others.
		reply.Flaw = fmt.Sprintf("the plan has %d steps, and at most %d are taken; ask for a shorter one", len(reply.Steps), MaxSteps)
		reply.Steps = nil
	}
	if reply.Answer == "" && reply.Question == "" && len(reply.Steps) == 0 && reply.Flaw == "" && hasOtherKeys(object) {
		return Reply{Answer: text}
	}
	return reply
}

func hasOtherKeys(object string) bool {
	strict := json.NewDecoder(strings.NewReader(object))
	strict.DisallowUnknownFields()
	return strict.Decode(new(Reply)) != nil
}

// afterThinking drops the <think> block with which some local models open, and reports whether it has ended.
func afterThinking(text string) (string, bool) {
	if !strings.HasPrefix(strings.TrimSpace(text), "<think>") {
		return text, true
	}
	_, rest, ended := strings.Cut(text, "</think>")
	return rest, ended
}

// unfenced removes the Markdown code fence that models put around JSON.
func unfenced(text string) string {
	if inner, fenced := strings.CutPrefix(text, "```"); fenced {
		return strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(inner, "json"), "```"))
	}
	return text
}

var (
	answerOpens = regexp.MustCompile("^\\s*(?:```(?:json)?\\s*)?" + `\{\s*"answer"\s*:\s*"`)
	// wholeCharacters matches string content up to its closing quote or an unfinished escape.
	wholeCharacters = regexp.MustCompile(`^(?:[^"\\]|\\[^u]|\\u[dD][89abAB]\w\w\\u\w{4}|\\u(?:[^dD]\w|[dD][^89abAB])\w\w)*`)
)

// headSize is how far into a reply its shape must show for the answer to be streamed.
const headSize = 64

type shape int

const (
	undecided shape = iota
	prose           // everything is the answer
	quoted          // inside the "answer" string
	withheld        // nothing more is known until the end
)

// A collector gathers a reply as it arrives, and passes on the text of its answer.
type collector struct {
	text   strings.Builder
	shape  shape
	passed int // how much of text has been dealt with
	shown  strings.Builder
	answer func(string)
}

func (c *collector) show(piece string) {
	if piece != "" {
		c.shown.WriteString(piece)
		c.answer(piece)
	}
}

// finish reads the whole reply, and passes on what of its answer could not be streamed.
func (c *collector) finish() Reply {
	reply := parse(c.text.String())
	if rest, continues := strings.CutPrefix(reply.Answer, c.shown.String()); continues {
		c.show(rest)
	}
	return reply
}

func (c *collector) add(piece string) error {
	if c.text.Len()+len(piece) > MaxReply {
		return errTooLong
	}
	c.text.WriteString(piece)
	if c.shape == undecided {
		c.decide()
	}
	fresh := c.text.String()[c.passed:]
	switch c.shape {
	case prose:
		c.passed += len(fresh)
		c.show(fresh)
	case quoted:
		whole := wholeCharacters.FindString(fresh)
		c.passed += len(whole)
		var decoded string
		if json.Unmarshal([]byte(`"`+whole+`"`), &decoded) != nil || len(fresh)-len(whole) > len(`\ud83d\ude00`) {
			c.shape = withheld
		}
		c.show(decoded)
	case undecided, withheld:
	}
	return nil
}

func (c *collector) decide() {
	rest, ended := afterThinking(c.text.String())
	head := strings.TrimLeft(rest, " \t\r\n")
	if !ended || head == "" {
		return
	}
	c.passed = c.text.Len() - len(head)
	switch opening := answerOpens.FindString(head); {
	case opening != "":
		c.shape = quoted
		c.passed += len(opening)
	case !strings.ContainsAny(head[:1], "{`<"):
		c.shape = prose
	case len(head) > headSize:
		c.shape = withheld
	}
}
