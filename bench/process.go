package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// processes are the programs that make up one server.
type processes []*exec.Cmd

func (p *processes) start(dir, program string, args ...string) error {
	log, err := os.OpenFile(filepath.Join(dir, "stderr"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = dir, log, log, &syscall.SysProcAttr{Pdeathsig: unix.SIGTERM}
	if err := cmd.Start(); err != nil {
		return err
	}
	*p = append(*p, cmd)
	return nil
}

func (p *processes) stop() {
	for _, pid := range p.tree() {
		_ = unix.Kill(pid, unix.SIGTERM) // it may have ended already
	}
	for _, cmd := range *p {
		stubborn := time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }) // as ser2net can be
		_ = cmd.Wait()                                                                // some die of the signal
		stubborn.Stop()
	}
	*p = nil
}

// tree lists the programs and their descendants.
func (p processes) tree() (pids []int) {
	for _, cmd := range p {
		pids = append(pids, cmd.Process.Pid)
	}
	for i := 0; i < len(pids); i++ {
		for word := range strings.FieldsSeq(readAll(fmt.Sprintf("/proc/%d/task/*/children", pids[i]))) {
			child, _ := strconv.Atoi(word)
			pids = append(pids, child)
		}
	}
	return pids
}

func readAll(glob string) (all string) {
	paths, _ := filepath.Glob(glob)
	for _, path := range paths {
		data, _ := os.ReadFile(path) // a process that has ended counts for nothing
		all += string(data)
	}
	return all
}

// sum adds up the fields whose name matches, in a file under each process's /proc directory.
func (p processes) sum(file, name string) (total float64) {
	field := regexp.MustCompile(`(?m)^` + name + `:\s+(\d+)`)
	for _, pid := range p.tree() {
		for _, match := range field.FindAllStringSubmatch(readAll(fmt.Sprintf("/proc/%d/%s", pid, file)), -1) {
			value, _ := strconv.ParseFloat(match[1], 64)
			total += value
		}
	}
	return total
}

func (p processes) memoryMiB() float64  { return p.sum("smaps_rollup", "Pss") / 1024 }
func (p processes) wakeUps() float64    { return p.sum("task/*/status", "voluntary_ctxt_switches") }
func (p processes) diskWrites() float64 { return p.sum("io", "write_bytes") }

func (p processes) cpuSeconds() (total float64) {
	for _, pid := range p.tree() {
		var used unix.Timespec
		if unix.ClockGettime(int32(^pid<<3|2), &used) == nil { // the id that clock_getcpuclockid makes
			total += time.Duration(used.Nano()).Seconds()
		}
	}
	return total
}

// perSecond starts to measure how fast a counter rises.
func perSecond(counter func() float64) (since func() float64) {
	before, began := counter(), time.Now()
	return func() float64 { return (counter() - before) / time.Since(began).Seconds() }
}

func sizeOf(dir string) (bytes float64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error { // an absent directory holds nothing
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				bytes += float64(info.Size())
			}
		}
		return nil
	})
	return bytes
}
