//go:build interop

package test

import (
	"fmt"
	"testing"

	"consoled/ai/model/modeltest"
	"consoled/test/rig"
)

func TestAConfirmedPlanChangesFRR(t *testing.T) {
	t.Parallel()
	const neighbor = "neighbor 192.0.2.2 remote-as 65002"
	frr := rig.Vtysh(t)
	model := modeltest.Start(t, modeltest.Plan("configure terminal", "router bgp 65001", neighbor))
	r := rig.Start(t, rig.Options{Config: profile(model.URL) + fmt.Sprintf("[ports.frr1]\ndevice = %q", frr.Path)})
	r.AwaitState("frr1", "silent")
	frr.Start()
	r.AwaitState("frr1", "exec")

	r.Must("bob", "ask frr1 peer with 192.0.2.2 in AS 65002 --stage --accept-notice")
	wantNotIn(t, r.Must("bob", "exec frr1 show running-config"), neighbor)
	run := rig.JSON[proposal](r, "ann", "confirm "+review(t, r, "ann").Code)
	wantEqual(t, run.State, "done")
	wantEqual(t, run.Steps[2].Risk+" "+run.Steps[3].Risk, "caution safe")
	wantIn(t, run.Steps[3].Output, "router bgp 65001", neighbor)
	wantIn(t, r.Must("bob", "exec frr1 do show bgp neighbors"), "BGP neighbor is 192.0.2.2, remote AS 65002")
}
