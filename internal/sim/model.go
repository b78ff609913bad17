package sim

import (
	"embed"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

//go:embed devices/*.toml
var deviceFiles embed.FS

// A model is a device's command line as a state machine: its modes, and the rules that lead between them.
// In its texts {name} is a variable, {1} is what a rule captured, and {line} is what was typed.
type model struct {
	Platform string
	Baud     int
	Buffer   int    // how many keys it holds while it is busy
	Scroll   int    // the column at which a long line scrolls sideways, if it does
	Rejected string // its answer to a line that no rule takes
	Unpage   string // wipes the pager's prompt, which is the variable "more"
	Start    string
	Do       string // the word that runs a command of the Start mode from a configuration mode
	Vars     map[string]string
	Modes    map[string]mode
	Rules    []rule `toml:"rule"`
}

type mode struct {
	Intro   string // printed on the way in
	Prompt  string
	Silent  bool // no echo
	Instant bool // each key is a whole line
	Redraws bool // the return key draws the line again
	Config  bool // accepted lines are configuration
	Timed   bool // the signal "timeout" comes when the boot window ends
}

// A rule answers a line, chosen by Words or Match, or the signal On. With none of them it answers
// an empty line, or the return and space keys. The first rule that fits is used.
type rule struct {
	In    string // its modes, separated by spaces; none means all
	Words string // may be abbreviated; a|b is either, * captures a word and ... the rest
	Match string // a regular expression for the whole line
	On    string

	Millis int // how long the device is busy with it
	Set    map[string]string
	Print  string
	Goto   string
	Log    string // follows the prompt

	pattern *regexp.Regexp
}

func loadModel(name string) (*model, error) {
	f, err := deviceFiles.Open("devices/" + name + ".toml")
	if err != nil {
		return nil, fmt.Errorf("no simulated device is called %q", name)
	}
	defer f.Close()
	m := &model{}
	if err := toml.NewDecoder(f).DisallowUnknownFields().Decode(m); err != nil {
		return nil, fmt.Errorf("simulated device %s: %w", name, err)
	}
	return m, nil
}

func (r *rule) appliesIn(mode string) bool {
	return r.In == "" || slices.Contains(strings.Fields(r.In), mode)
}

// captures returns the line and its captured parts, or nil if the rule is not for this line.
func (r *rule) captures(line string) []string {
	if r.pattern == nil {
		r.pattern = regexp.MustCompile("^(?:" + r.Match + wordsPattern(r.Words) + ")$")
	}
	return r.pattern.FindStringSubmatch(line)
}

func wordsPattern(words string) string {
	var pattern, gap string
	for word := range strings.FieldsSeq(words) {
		switch word {
		case "*":
			pattern += gap + `(\S+)`
		case "...":
			pattern += `(?: +(.*))?`
		default:
			var prefixes []string
			for choice := range strings.SplitSeq(word, "|") {
				for i := range len(choice) {
					prefixes = append(prefixes, regexp.QuoteMeta(choice[:i+1]))
				}
			}
			pattern += gap + "(?i:" + strings.Join(prefixes, "|") + ")"
		}
		gap = " +"
	}
	return pattern
}
