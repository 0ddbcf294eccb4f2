package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/weir/weir/admin"
	"github.com/weir/weir/cmd/weir/internal/proxy"
)

type proxyCommand struct {
	Upstream string      `placeholder:"URL" help:"The service to protect."`
	Listen   string      `placeholder:"ADDR" help:"Where to take requests (default 127.0.0.1:8080)."`
	Admin    string      `placeholder:"ADDR" help:"Where to serve /metrics, /gates and /level (default 127.0.0.1:9901)."`
	Config   string      `placeholder:"FILE" help:"A YAML file of gates and routes, read again on SIGHUP. Flags override it."`
	Mode     *admin.Mode `placeholder:"MODE" help:"enforce (the default), dry_run or off, for gates with no mode of their own."`
	Writable bool        `help:"Let the admin address change modes and settings."`
	Check    bool        `help:"Check the settings, and exit."`
}

func (c *proxyCommand) Run(ctx context.Context, std streams) error {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	config, err := c.load()
	if err != nil {
		return err
	}
	p, err := proxy.New(config, slog.New(slog.NewTextHandler(std.err, nil)))
	if err != nil {
		return err
	}
	if c.Check {
		_, err := fmt.Fprintln(std.out, "The settings are valid.")
		return err
	}
	public, private, err := p.Listen()
	if err != nil {
		return err
	}
	stopped := make(chan error)
	go func() { stopped <- p.Serve(ctx, public, private) }()
	for {
		select {
		case <-hangups:
			_ = p.Reload(c.load) // it logs the error, and serves on
		case err := <-stopped:
			return err
		}
	}
}

// load reads the file, if there is one, and lays the flags over it.
func (c *proxyCommand) load() (config proxy.Config, err error) {
	if c.Config != "" {
		config, err = proxy.Load(c.Config)
	}
	config.Upstream = cmp.Or(c.Upstream, config.Upstream)
	config.Listen, config.Admin = cmp.Or(c.Listen, config.Listen), cmp.Or(c.Admin, config.Admin)
	config.Mode, config.Writable = *cmp.Or(c.Mode, &config.Mode), c.Writable || config.Writable
	return config, err
}
