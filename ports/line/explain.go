package line

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"consoled/ports/text"
)

// explain turns a failure to open into its cause and cure.
func explain(path string, err error) error {
	switch {
	case errors.Is(err, unix.EBUSY), errors.Is(err, unix.EWOULDBLOCK):
		holders := "another program (`sudo fuser -v " + path + "` names it)"
		if names := Holders(path); len(names) > 0 {
			holders = strings.Join(names, " and ")
		}
		return fmt.Errorf("%s is held by %s: stop it, and the port will open", path, holders)
	case errors.Is(err, os.ErrPermission):
		return fmt.Errorf("no permission to open %s: add consoled's user to the group %s", path, groupOf(path))
	case errors.Is(err, unix.ENOTTY), errors.Is(err, unix.EISDIR):
		return fmt.Errorf("%s is not a serial device: correct the port's device setting", path)
	default:
		return &os.PathError{Op: "cannot open", Path: path, Err: err}
	}
}

func groupOf(path string) string {
	if info, err := os.Stat(path); err == nil {
		if group, err := user.LookupGroupId(strconv.Itoa(int(info.Sys().(*syscall.Stat_t).Gid))); err == nil && group.Gid != "0" {
			return group.Name
		}
	}
	return "dialout"
}

// Holders names the other processes that have the tty open or locked. Without root, another
// user's process shows only if it holds a lock.
func Holders(path string) []string {
	node, _ := filepath.EvalSymlinks(path)
	var stat unix.Stat_t
	if unix.Stat(node, &stat) != nil {
		return nil
	}
	var pids []string
	links, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); target == node {
			pids = append(pids, strings.Split(link, "/")[2])
		}
	}
	locks, _ := os.ReadFile("/proc/locks")
	inode := fmt.Sprintf("%02x:%02x:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev), stat.Ino)
	for lock := range strings.Lines(string(locks)) {
		if fields := strings.Fields(lock); len(fields) > 5 && fields[5] == inode {
			pids = append(pids, fields[4])
		}
	}
	slices.Sort(pids)
	var holders []string
	for _, pid := range slices.Compact(pids) {
		// Process 1 is systemd, which keeps our own descriptor across restarts.
		if name, err := os.ReadFile("/proc/" + pid + "/comm"); err == nil && pid != strconv.Itoa(os.Getpid()) && pid != "1" {
			holders = append(holders, fmt.Sprintf("%s (pid %s)", text.Safe(strings.TrimSpace(string(name))), pid))
		}
	}
	return holders
}
