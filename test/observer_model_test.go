//go:build model

package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"consoled/test/rig"
)

// llama starts llama.cpp's server, with no randomness, and returns its address.
func llama(t *testing.T) string {
	tools, log := os.Getenv("CONSOLED_MODEL_TOOLS"), rig.NewBuffer(t)
	server := exec.CommandContext(t.Context(), filepath.Join(tools, "llama/bin/llama-server"), "--model", filepath.Join(tools, "model.gguf"),
		"--host", "127.0.0.1", "--port", "0", "--ctx-size", "4096", "--temp", "0", "--repeat-penalty", "1.1", "--threads", "1")
	server.Stderr = log
	rig.Check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	log.Expect("listening on ")
	return strings.TrimSpace(log.Expect("\n")) + "/v1"
}

func TestRealModelFromQuestionToDevice(t *testing.T) {
	r, core1 := observed(t, profile(llama(t), "max_tokens = 300", "timeout = '10m'"), nil)
	// A model this small has to be told what to say, and not always once.
	const plan = `{"answer": "Check the version.", "question": "", "steps": [{"command": "show version", "why": "to see it", "risk": "safe"}]}`
	for _, question := range []string{"Give one step, whose command is: show version", "Repeat this exactly: " + plan, "Reply with " + plan} {
		asked := r.Pipe("bob", "ask core1 --accept-notice --stage "+question)
		t.Log(asked.Session.Wait(), asked, asked.Stderr) // this may outlast the rig's patience
		if strings.Contains(asked.String(), "1. [safe] show version\n") {
			break
		}
		for _, other := range rig.JSON[[]proposal](r, "bob", "approvals") {
			r.Must("bob", "cancel "+other.ID)
		}
	}
	shown := review(t, r, "ann")
	wantEqual(t, core1.Received(), "")
	wantIn(t, r.Run("ann", "confirm "+shown.Code).Stdout, "Cisco IOS Software")
	wantIn(t, r.Must("ann", "audit"), "engine mock:", "proposed by bob, approved by ann: show version")

	core1.Print(strings.Repeat("more than the server's context holds\r\n", 1000) + "core1#")
	rig.Eventually(t, "it is recorded", func() bool { return strings.Count(r.Must("bob", "log core1"), "holds") == 1000 })
	r.Fails("bob", "ask core1", 1, "context size")
}
