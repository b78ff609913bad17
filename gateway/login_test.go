package gateway

import (
	"strings"
	"testing"
)

func FuzzSplitLogin(f *testing.F) {
	for _, login := range []string{"ann", "ann:core1", "ann+3", "ann:Serial", ":", "ann:a+b"} {
		f.Add(login)
	}
	f.Fuzz(func(t *testing.T, login string) {
		user, target := splitLogin(login)
		if !strings.HasPrefix(login, user) || !strings.HasSuffix(login, target) || strings.ContainsAny(user, ":+") || strings.EqualFold(target, "serial") {
			t.Errorf("%q gives %q and %q", login, user, target)
		}
	})
}
