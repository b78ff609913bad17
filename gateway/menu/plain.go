package menu

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"consoled/gateway/session"
)

// choosePlainly is the menu of a dumb terminal: a numbered list in ASCII, and a question.
func choosePlainly(s *session.Session, t *session.Terminal, trouble error) (choice, error) {
	for ; ; trouble = nil {
		ascii := strings.NewReplacer("·", "-", "…", "~", "○", ".", "●", "o", "◐", "@", "◎", "#")
		for _, line := range plainList(s, t, trouble) {
			fmt.Fprint(t, strings.TrimRight(ascii.Replace(ansi.Strip(line)), " "), "\r\n")
		}
		answer, err := t.ReadLine(s.Context(), "Port number or name (w PORT watches, Enter lists again, q quits): ")
		switch words := strings.Fields(answer); {
		case errors.Is(err, context.Canceled), len(words) == 1 && words[0] == "q":
			return choice{}, nil
		case err != nil:
			return choice{}, err
		case len(words) == 2 && words[0] == "w":
			return choice{words[1], session.WatchOnly, session.ToConsole}, nil
		case len(words) > 0:
			return choice{strings.TrimSpace(answer), session.IfFree, session.ToConsole}, nil
		}
	}
}

func plainList(s *session.Session, t *session.Terminal, trouble error) []string {
	width, _ := t.Size()
	rows, widest := portRows(s)
	table := layOut(portColumns(s.Demo), widest, width-1) // some terminals wrap a full line twice
	lines := append([]string{join(dot, title(s), approvalsWaiting(len(waiting(s))))}, banners(s, width)...)
	lines = append(lines, table.header())
	for _, r := range rows {
		if lines = append(lines, table.row(r.cells, false)); r.Fault != "" {
			lines = append(lines, "     "+safe(r.Fault))
		}
	}
	if len(rows) == 0 {
		lines = append(lines, nothingToList(false))
	}
	if trouble != nil {
		lines = append(lines, "[consoled: "+safe(trouble.Error())+"]")
	}
	return lines
}
