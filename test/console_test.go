package test

import (
	"testing"

	"consoled/ports"
	"consoled/test/rig"
)

func oneWire(t *testing.T) (*rig.Rig, *rig.Wire) {
	t.Parallel()
	r := rig.Start(t, rig.Options{Wires: []string{"sw1"}})
	return r, r.Wire("sw1")
}

func awaitClients(r *rig.Rig, port string, n int) {
	r.Await(port, "attached to", func(info ports.Info) bool { return len(info.Clients) == n })
}

func TestPipePassesEveryByteBothWays(t *testing.T) {
	r, wire := oneWire(t)
	pipe := r.Pipe("ann:sw1", "")
	pipe.Send(allBytes())
	wire.Expect(allBytes())
	wire.Print(allBytes())
	pipe.Expect(allBytes())
	pipe.Stdin.Close()
	wantEqual(t, pipe.Wait(), rig.Result{Stdout: allBytes()})
	wantEqual(t, wire.String(), allBytes())
	wantEqual(t, r.Local("log", "sw1", "--raw"), rig.Result{Stdout: allBytes()})
}
