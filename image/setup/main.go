// Command setup owns the files that people put on the SD card's FAT partition: it turns them into
// the appliance's settings at each boot, and writes back what came of it.
//
//	consoled-setup apply    read the card, and write the settings under /run/consoled-setup
//	consoled-setup status   show addresses, fingerprints and problems on HDMI and in status.txt
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// A box is the appliance: its directories, and the actions that need the real one.
type box struct {
	card  string // the FAT partition
	state string // kept across boots
	run   string // the settings in force
	etc   string
	// check returns consoled's own verdict on dir/consoled.toml.
	check       func(dir string) error
	setHostname func(name []byte) error
}

func main() {
	b := box{
		card: "/boot/firmware", state: "/state", run: "/run/consoled-setup", etc: "/etc",
		check: checkConfig, setHostname: syscall.Sethostname,
	}
	var err error
	switch strings.Join(os.Args[1:], " ") {
	case "apply":
		err = b.apply()
	case "status":
		err = b.status()
	default:
		fmt.Fprintln(os.Stderr, "usage: consoled-setup apply|status")
		os.Exit(2)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// checkConfig asks the installed consoled, which after an upgrade knows more keys than this program.
func checkConfig(dir string) error {
	check := exec.Command("consoled", "check", "--config", configFile)
	check.Dir = dir
	output, err := check.CombinedOutput()
	if err != nil && len(output) > 0 {
		return errors.New(strings.TrimPrefix(strings.TrimSpace(string(output)), "consoled: "))
	}
	return err
}
