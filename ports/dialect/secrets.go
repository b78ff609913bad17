package dialect

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Secrets says where a platform prints secrets. docs/risk.md describes its patterns.
type Secrets struct {
	Lines    []string          `toml:"lines"`
	Sections []SecretSection   `toml:"sections"`
	Terms    map[string]string `toml:"terms"`    // parts that patterns name as {term}
	Ordinary string            `toml:"ordinary"` // words that {word} does not take for a secret
	Prose    []string          `toml:"prose"`    // lines in which {word} takes no plain word for one
}

// SecretSection holds patterns that apply only from one line of output to another.
type SecretSection struct {
	From  string   `toml:"from"`
	To    string   `toml:"to"`
	Lines []string `toml:"lines"`
}

// SecretPattern parses a pattern of c, which may use c's terms and the common ones.
// Each group is a secret, but "word" not if it is an ordinary word, and "generated" only if it looks random.
func (s *Set) SecretPattern(c *Secrets, source string) (*Pattern, error) {
	const (
		value      = `"(?:[^"\\]|\\.)*"?|'[^']*'|\S+`
		maxNesting = 4
	)
	terms := map[string]string{"secret": "(" + value + ")", "word": "(?<word>" + value + ")"}
	maps.Copy(terms, s.common.Secrets.Terms)
	maps.Copy(terms, c.Terms)
	for range maxNesting {
		for name, term := range terms {
			source = strings.ReplaceAll(source, "{"+name+"}", term)
		}
	}
	return NewPattern(regexp.MustCompile(`[a-z]~[a-z-]+`).ReplaceAllStringFunc(source, func(keyword string) string {
		tail := strings.Split(keyword[2:], "") // sec~ret is sec(?:r(?:e(?:t)?)?)?
		return keyword[:1] + "(?:" + strings.Join(tail, "(?:") + strings.Repeat(")?", len(tail))
	}))
}

// check finds what would otherwise let a secret through without a word.
func (c *Secrets) check(s *Set) error {
	finders, others := slices.Clone(c.Lines), slices.Clone(c.Prose)
	for _, section := range c.Sections {
		if section.From == "" || section.To == "" {
			return errors.New("each [[secrets.sections]] needs from and to")
		}
		finders, others = append(finders, section.Lines...), append(others, section.From, section.To)
	}
	term, capital := regexp.MustCompile(`\{[a-z][\w-]*\}`), regexp.MustCompile(`(?:^|[^\\])[A-Z]`)
	for i, source := range slices.Concat(finders, others) {
		p, err := s.SecretPattern(c, source)
		switch {
		case err != nil:
			return fmt.Errorf("secrets: %q: %w", source, err)
		case term.MatchString(p.source):
			return fmt.Errorf("secrets: %q names %s: add it to secrets.terms", source, term.FindString(p.source))
		case capital.MatchString(p.source):
			return fmt.Errorf("secrets: %q has a capital letter: lines are matched in lower case", source)
		case i < len(finders) && p.Regexp().NumSubexp() == 0:
			return fmt.Errorf("secrets: %q marks no secret: use {secret}, {word} or a group", source)
		}
	}
	return nil
}
