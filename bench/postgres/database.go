//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgxpool"
)

// A database is a PostgreSQL server of the benchmark's own. It listens only on a
// socket in its directory.
type database struct {
	dir, programs string
	owner         *syscall.Credential // nil for this process's user
}

var errNoPostgres = errors.New("PostgreSQL's initdb was not found: on Debian, apt-get install postgresql")

// findPrograms returns the directory of initdb, which Debian keeps off the PATH.
func findPrograms() (string, error) {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	if found, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(found), nil
	}
	return "", errNoPostgres
}

func startDatabase() (d *database, err error) {
	d = new(database)
	if d.programs, err = findPrograms(); err != nil {
		return nil, err
	}
	if d.dir, err = os.MkdirTemp("", "weir-postgres"); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		err = d.giveTo("nobody") // PostgreSQL refuses to run as root
	}
	if err == nil {
		err = d.run("initdb", "--no-sync", "--auth=trust", "--username=weir", "--locale=C")
	}
	if err == nil {
		err = d.run("pg_ctl", "start", "--wait", "--log", filepath.Join(d.dir, "log"), "--options",
			fmt.Sprintf("-k '%s' -c listen_addresses='' -c max_connections=400 -c fsync=off", d.dir))
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(d.dir))
	}
	return d, nil
}

func (d *database) giveTo(name string) error {
	owner, err := user.Lookup(name)
	if err != nil {
		return err
	}
	uid, uidErr := strconv.Atoi(owner.Uid)
	gid, gidErr := strconv.Atoi(owner.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	d.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(d.dir, uid, gid)
}

func (d *database) run(program string, args ...string) error {
	cmd := exec.Command(filepath.Join(d.programs, program), args...)
	cmd.Dir, cmd.Env = d.dir, []string{"PGDATA=" + filepath.Join(d.dir, "data"), "PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: d.owner}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, out)
	}
	return nil
}

func (d *database) stop() error {
	return errors.Join(d.run("pg_ctl", "stop", "--wait", "--mode=immediate"), os.RemoveAll(d.dir))
}

// connect returns a pool whose connections are all open, to the database in dir.
func connect(ctx context.Context, dir string, size int) (*pgxpool.Pool, error) {
	pool, err := pgxpool.New(ctx, fmt.Sprintf("host='%s' port=5432 user=weir dbname=postgres pool_max_conns=%d", dir, size))
	if err != nil {
		return nil, err
	}
	for range size {
		conn, err := pool.Acquire(ctx)
		if err != nil {
			go pool.Close() // it waits for the releases below
			return nil, err
		}
		defer conn.Release()
	}
	return pool, nil
}
