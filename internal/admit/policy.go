// Package admit holds what the HTTP and gRPC middleware share: how a call
// becomes a weir.Request, how its priority and tenant travel, what a refusal
// tells the caller, and how a client treats pushback.
package admit

import (
	"cmp"
	"context"
	"net/url"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/record"
)

// The headers in which a call's priority and tenant travel. gRPC spells them in
// lower case.
const (
	PriorityHeader = "Weir-Priority"
	TenantHeader   = "Weir-Tenant"
)

// maxTenantBytes bounds a tenant's name as sent, well above any account name.
const maxTenantBytes = 1024

type tenantKey struct{}

// A Policy is the user's say in how calls of type C meet a gate. Every field
// may be nil.
type Policy[C any] struct {
	Key    func(C) string
	Route  func(C) string
	Amend  func(C, weir.Request) weir.Request
	Exempt func(C) bool
	Trust  func(C) bool
}

// Exempts reports whether c goes round the gate.
func (p *Policy[C]) Exempts(c C) bool { return p.Exempt != nil && p.Exempt(c) }

func (p *Policy[C]) trusts(c C) bool { return p.Trust != nil && p.Trust(c) }

func (p *Policy[C]) amend(c C, r *weir.Request) {
	if p.Key != nil {
		r.Key = p.Key(c)
	}
	if p.Route != nil {
		r.Route = cmp.Or(p.Route(c), r.Route)
	}
	if p.Amend != nil {
		*r = p.Amend(c, *r)
	}
}

// Believe gives r the priority and tenant in a trusted caller's headers. A value
// that is absent or makes no sense changes nothing.
func Believe(r *weir.Request, priority, tenant string) {
	if priority != "" {
		_ = r.Priority.UnmarshalText([]byte(priority))
	}
	if len(tenant) <= maxTenantBytes {
		name, _ := url.PathUnescape(tenant)
		r.Tenant = cmp.Or(name, r.Tenant)
	}
}

// Inbound completes r, which has the default key and route, for a call that a server has
// received. If the handler needs a new context to pass on the priority and tenant,
// it returns that, and otherwise nil. It also reports whether the caller is trusted.
func (p *Policy[C]) Inbound(ctx context.Context, c C, r *weir.Request, header func(C, string) string) (_ context.Context, trusted bool) {
	inherited := weir.PriorityFrom(ctx)
	r.Priority = inherited
	if trusted = p.trusts(c); trusted {
		Believe(r, header(c, PriorityHeader), header(c, TenantHeader))
		BelieveOrigin(r, c, header)
	}
	p.amend(c, r)
	if r.Priority == inherited && r.Tenant == "" {
		return nil, trusted
	}
	if r.Priority != inherited {
		ctx = weir.WithPriority(ctx, r.Priority)
	}
	if r.Tenant != "" {
		ctx = context.WithValue(ctx, tenantKey{}, r.Tenant)
	}
	return ctx, trusted
}

// Outbound completes r, which has the default key, for a call that a client is
// about to make. It returns the values of the headers to go with it, of which an
// empty one must not be sent. Only a trusted server is told the tenant.
func (p *Policy[C]) Outbound(ctx context.Context, c C, r *weir.Request) (priority, tenant string) {
	r.Priority, r.Origin = weir.PriorityFrom(ctx), record.Origin(ctx)
	r.Nested = r.Origin != 0
	r.Tenant, _ = ctx.Value(tenantKey{}).(string)
	p.amend(c, r)
	if r.Priority != weir.Normal {
		priority = r.Priority.String()
	}
	if p.trusts(c) {
		tenant = url.PathEscape(r.Tenant)
	}
	return priority, tenant
}
