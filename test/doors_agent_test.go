package test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"consoled/gateway"
	"consoled/gateway/command"
	consoledmcp "consoled/gateway/mcp"
	"consoled/internal/config"
	"consoled/internal/sim"
	"consoled/ports"
	"consoled/test/rig"
)

const agentsEnabled = "[agents]\nenabled = true\n"

// An mcpClient is `ssh LOGIN@host mcp` behind the SDK's client.
type mcpClient struct{ *mcp.ClientSession }

func dialMCP(t *testing.T, r *rig.Rig, login string) mcpClient {
	t.Helper()
	session, err := r.Dial(login).NewSession()
	rig.Check(t, err)
	stdin, _ := session.StdinPipe()
	stdout, _ := session.StdoutPipe()
	rig.Check(t, session.Start("mcp"))
	client, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.IOTransport{Reader: io.NopCloser(stdout), Writer: stdin}, nil)
	rig.Check(t, err)
	t.Cleanup(func() { session.Close(); client.Close() })
	return mcpClient{client}
}

// try returns a tool's text, behind "failed: " if it failed.
func (c mcpClient) try(ctx context.Context, tool string, arguments map[string]any) (text string) {
	result, err := c.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return "failed: " + err.Error()
	}
	if result.IsError {
		text = "failed: "
	}
	for _, part := range result.Content {
		text += part.(*mcp.TextContent).Text
	}
	return text
}

type object = map[string]any

// dialLocalAs reaches the local socket as another account, which only root can do.
func dialLocalAs(t *testing.T, r *rig.Rig, uid int) (client *ssh.Client) {
	for _, dir := range []string{r.StateDir, r.Root, filepath.Dir(r.Root)} {
		rig.Check(t, os.Chmod(dir, 0o711))
	}
	failed := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked, so the thread ends with its borrowed identity
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, ^uintptr(0), uintptr(uid), ^uintptr(0)); errno != 0 {
			failed <- errno
			return
		}
		var err error
		client, err = gateway.DialLocal(r.StateDir)
		failed <- err
	}()
	rig.Check(t, <-failed)
	t.Cleanup(func() { client.Close() })
	return client
}

// An attempt runs a command at one door until it ends or ctx does, and returns all that it printed.
type attempt func(ctx context.Context, c command.Command) string

// sampleArguments gives each argument of a command a value: the port sw1, or else a word of its output.
func sampleArguments(c command.Command) (words []string, values object) {
	words, values = []string{c.Name}, object{}
	for _, arg := range c.Grammar().Positional {
		word := "secret"
		if strings.HasPrefix(arg.Name, "port") {
			word = "sw1"
		} else if arg.Enum != "" {
			word = arg.EnumSlice()[0]
		}
		if words, values[arg.Name] = append(words, word), word; arg.IsSlice() {
			values[arg.Name] = []string{word}
		}
	}
	return words, values
}

func attemptOver(conn *ssh.Client) attempt {
	return func(ctx context.Context, c command.Command) string {
		session, err := conn.NewSession()
		if err != nil {
			return "failed: " + err.Error()
		}
		defer session.Close()
		defer context.AfterFunc(ctx, func() { _ = session.Signal(ssh.SIGINT) })()
		words, _ := sampleArguments(c)
		output, _ := session.CombinedOutput(strings.Join(words, " "))
		return string(output)
	}
}

func TestEveryCommandAtEveryDoorWithEveryRole(t *testing.T) {
	t.Parallel()
	// What the two lesser roles may run is spelled out, so that a slip in the table cannot widen it.
	reading := []string{"ports", "port show", "who", "log", "search", "events", "wait", "status", "help", "version", "mcp"}
	pinned := map[config.Role][]string{
		config.Viewer: append([]string{"attach", "ask", "doctor"}, reading...),
		config.Agent:  append([]string{"exec", "approvals", "approvals wait", "cancel"}, reading...),
	}
	may := func(role config.Role, c command.Command) bool {
		if names, ok := pinned[role]; ok {
			return slices.Contains(names, c.Name)
		}
		return c.Need == "" || slices.Contains(c.Need.Roles(), role)
	}
	refusal := regexp.MustCompile(`denied: the \w+ role may not|unknown tool`)

	for _, door := range []string{"ssh", "local", "mcp"} {
		for _, who := range []struct {
			role           config.Role
			login, account string
			uid            int
		}{{config.Admin, "ann", "owner", os.Geteuid()}, {config.Operator, "bob", "daemon", 1}, {config.Viewer, "vic", "bin", 2}, {config.Agent, "bot", "nobody", 65534}} {
			if door == "local" && who.uid != os.Geteuid() && os.Geteuid() != 0 {
				continue // the kernel lets only root be someone else
			}
			t.Run(door+"/"+string(who.role), func(t *testing.T) {
				t.Parallel()
				r := rig.Start(t, rig.Options{Wires: []string{"sw1"}, Config: agentsEnabled + fmt.Sprintf("[users.%s]\nrole = %q\nports = ['*']", who.account, who.role)})
				r.Wire("sw1").Print("core1#show run\r\nenable secret hunter2\r\ncore1#")
				r.AwaitState("sw1", "exec")
				var try attempt
				switch door {
				case "ssh":
					try = attemptOver(r.Dial(who.login))
				case "local":
					try = attemptOver(dialLocalAs(t, r, who.uid))
				default:
					client := dialMCP(t, r, who.login)
					try = func(ctx context.Context, c command.Command) string {
						_, values := sampleArguments(c)
						return client.try(ctx, strings.ReplaceAll(c.Name, " ", "_"), values)
					}
				}

				var printed string
				for _, c := range gateway.Commands("test") {
					ctx, interrupt := context.WithCancel(t.Context())
					ended, waiting := make(chan string, 1), r.Waiting()
					go func() { ended <- try(ctx, c) }()
					r.Await("sw1", "done with, or held by, "+c.Name, func(info ports.Info) bool {
						return len(ended) > 0 || len(info.Clients) > 0 || r.Waiting() > waiting
					})
					interrupt()
					output := <-ended
					awaitClients(r, "sw1", 0)
					allowed := may(who.role, c) && (door != "mcp" || may(config.Agent, c) && c.Need != "" && c.Name != "mcp")
					if refusal.MatchString(output) == allowed || strings.Contains(output, "internal error") || strings.Contains(output, "validating") {
						t.Errorf("%s: allowed is %v, and it printed %q", c.Name, allowed, output)
					}
					printed += output
				}
				if _, lesser := pinned[who.role]; lesser || door == "mcp" {
					wantIn(t, printed, "enable secret <redacted-")
					wantNotIn(t, printed, "hunter2")
					wantEqual(t, r.Wire("sw1").String(), "")
				} else {
					wantIn(t, printed, "enable secret hunter2")
				}
			})
		}
	}
}

func agentAtCore1(t *testing.T) (*rig.Rig, *sim.Device) {
	t.Parallel()
	return startCore1(t, agentsEnabled)
}

// approveNext has bob approve the one proposal in the inbox, once it is there.
func approveNext(t *testing.T, r *rig.Rig) {
	t.Helper()
	rig.Eventually(t, "a proposal waits", func() bool { return r.Waiting() == 1 })
	id := rig.JSON[[]struct{ ID string }](r, "bob", "approvals")[0].ID
	r.Must("bob", "confirm "+rig.JSON[struct{ Code string }](r, "bob", "approvals show "+id).Code)
}

func TestAnAdminThroughMCPNeedsApprovalToo(t *testing.T) {
	r, core1 := agentAtCore1(t)
	ann := dialMCP(t, r, "ann")
	said := ann.try(t.Context(), "exec", object{"port": "core1", "timeout": "1ms", "why": "label it",
		"stdin": "configure terminal\ninterface GigabitEthernet0/1\ndescription --json \"up\"\nend"})
	wantIn(t, said, "failed: ", "still waiting")
	wantEqual(t, core1.Received(), "")
	approveNext(t, r)
	id := regexp.MustCompile(`proposal (\d+)`).FindStringSubmatch(said)[1]
	wantIn(t, ann.try(t.Context(), "approvals_wait", object{"id": id}), "[sent] end")
	wantIn(t, strings.Join(core1.Config(), "\n"), `description --json "up"`)

	wantIn(t, ann.try(t.Context(), "exec", object{"port": "core1", "command": "show clock", "wake": true}), "failed: ", "wake")
	wantIn(t, ann.try(t.Context(), "exec", object{"port": "core1", "command": "show clock\nreload"}), "failed: ", "refused")
	wantIn(t, ann.try(t.Context(), "search", object{"regex": "--json", "limit": 1, "ignore_case": true, "port": []string{"core1"}}), "description --json")
}

func TestAPortClosedToModelsIsClosedToAgents(t *testing.T) {
	r, _ := agentAtCore1(t)
	ann := dialMCP(t, r, "ann")
	wantIn(t, ann.try(t.Context(), "ports", nil), "core1")
	r.Must("ann", "port set core1 models=false")
	wantNotIn(t, ann.try(t.Context(), "ports", nil)+ann.try(t.Context(), "search", object{"regex": "."}), "core1")
	r.Fails("bot", "log core1", 1, "no port")
	wantIn(t, r.Must("ann", "log core1"), "Cisco")
}

func TestMCPOutputIsBoundedAndCannotBeProbed(t *testing.T) {
	r, wire := oneWire(t)
	r.Fails("ann", "mcp", 1, "agents are off")
	rig.Check(t, r.Reconfigure("", agentsEnabled))
	wire.Print(strings.Repeat(strings.Repeat("word ", 200)+"\r\n", 300) + "enable secret hunter2\r\ncore1#")
	r.AwaitState("sw1", "exec")
	bot := dialMCP(t, r, "bot")
	wantEqual(t, bot.try(t.Context(), "search", object{"regex": "secret h"}), "")
	all := bot.try(t.Context(), "log", object{"ports": []string{"sw1"}, "lines": 1000})
	wantIn(t, all[command.MaxAgentOutput:], "ask for less")

	results := make(chan string)
	for range consoledmcp.MaxCalls + 1 {
		go func() { results <- bot.try(t.Context(), "wait", object{"port": "sw1", "regex": "never"}) }()
	}
	wantIn(t, <-results, "which is the limit")
	rig.Check(t, r.Reconfigure("enabled = true", "enabled = false"))
	for range consoledmcp.MaxCalls {
		wantIn(t, <-results, "failed: ")
	}
	awaitClients(r, "sw1", 0)
}

func TestAnAgentThatHangsUpLeavesNothingRunning(t *testing.T) {
	r, _ := agentAtCore1(t)
	bot := r.Pipe("bot", "mcp")
	bot.Send(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}` + "\n")
	bot.Expect(`"name":"consoled"`)
	bot.Send(`{"jsonrpc":"2.0","method":"notifications/initialized"}` + "\n")
	bot.Send(`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"wait","arguments":{"port":"core1","regex":"never","timeout":"1h"}}}` + "\n")
	awaitClients(r, "core1", 1)
	bot.Stdin.Close()
	wantEqual(t, bot.Wait().Status, 0)
	awaitClients(r, "core1", 0)
	r.Fails("bot", "mcp", 1, "invalid character", "hello\n")
}
