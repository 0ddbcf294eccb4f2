// Package deploy has no code. It holds a Grafana dashboard, Prometheus alert
// rules and an nginx configuration, and tests them on the real programs.
package deploy
