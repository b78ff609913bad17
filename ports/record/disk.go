package record

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	dirMode  = 0o700
	fileMode = 0o600
)

// disk makes one change to the disk, and reports a stall for as long as that is overdue.
func (s *Store) disk(op, path string, change func() error) error {
	counted := make(chan struct{})
	overdue := time.AfterFunc(s.opts.StallAfter, func() {
		s.countStall(+1)
		close(counted)
	})
	defer func() {
		if !overdue.Stop() {
			<-counted
			s.countStall(-1)
		}
	}()
	if err := s.opts.Fault(op, path); err != nil {
		return &fs.PathError{Op: op, Path: path, Err: err}
	}
	return change()
}

func (s *Store) countStall(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch s.stalls += n; s.stalls {
	case n:
		close(s.stalled)
	case 0:
		s.stalled = make(chan struct{})
	default:
		return
	}
	go s.opts.OnChange()
}

// mkdir makes a directory that will outlast a power cut, if it is not there.
func (s *Store) mkdir(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	}
	if err := s.disk("mkdir", path, func() error { return os.MkdirAll(path, dirMode) }); err != nil {
		return err
	}
	return s.sync(filepath.Dir(path))
}

// put writes data at pos, and ends the file there.
func (s *Store) put(path string, pos int64, data []byte) error {
	if err := s.mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	return s.disk("write", path, func() error {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, fileMode)
		if err != nil {
			return err
		}
		_, err = f.WriteAt(data, pos)
		return cmp.Or(err, f.Truncate(pos+int64(len(data))), f.Close())
	})
}

// sync flushes files or directories to the medium. One that has been removed needs nothing.
func (s *Store) sync(paths ...string) error {
	for _, path := range paths {
		err := s.disk("sync", path, func() error {
			f, err := os.Open(path)
			if err != nil {
				return unlessMissing(err)
			}
			return cmp.Or(f.Sync(), f.Close())
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// syncGrowth flushes a file that has grown from the given size and, if it is new, its name.
func (s *Store) syncGrowth(path string, from int64) error {
	if from == 0 {
		return s.sync(path, filepath.Dir(path))
	}
	return s.sync(path)
}

// replace gives a small file new contents, whole or not at all.
func (s *Store) replace(path string, data []byte) error {
	draft := path + ".new"
	if err := s.put(draft, 0, data); err != nil {
		return err
	}
	if err := s.sync(draft); err != nil {
		return err
	}
	if err := s.disk("rename", path, func() error { return os.Rename(draft, path) }); err != nil {
		return err
	}
	return s.sync(filepath.Dir(path))
}

// remove deletes a file for good.
func (s *Store) remove(path string) error {
	if err := s.disk("remove", path, func() error { return unlessMissing(os.Remove(path)) }); err != nil {
		return err
	}
	return s.sync(filepath.Dir(path))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func freeSpace(dir string) (int64, error) {
	var st syscall.Statfs_t
	err := syscall.Statfs(dir, &st)
	return int64(st.Bavail * uint64(st.Bsize)), err
}
