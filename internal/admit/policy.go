// Package admit holds what the HTTP and gRPC middleware share: how a call
// becomes a weir.Request, how its priority and tenant travel, what a refusal
// tells the caller, and how a client treats pushback.
package admit

import (
	"context"
	"net/url"

	"github.com/weir/weir"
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
	Amend  func(C, weir.Request) weir.Request
	Exempt func(C) bool
	Trust  func(C) bool
}

// Exempts reports whether c goes round the gate.
func (p *Policy[C]) Exempts(c C) bool { return p.Exempt != nil && p.Exempt(c) }

func (p *Policy[C]) trusts(c C) bool { return p.Trust != nil && p.Trust(c) }

func (p *Policy[C]) amend(c C, r weir.Request) weir.Request {
	if p.Key != nil {
		r.Key = p.Key(c)
	}
	if p.Amend != nil {
		r = p.Amend(c, r)
	}
	return r
}

// Inbound describes a call that a server has received. If the handler needs a
// new context to pass on the priority and tenant, it returns that too, and
// otherwise nil. Header values that make no sense are ignored.
func (p *Policy[C]) Inbound(ctx context.Context, c C, key string, header func(C, string) string) (weir.Request, context.Context) {
	inherited := weir.PriorityFrom(ctx)
	r := weir.Request{Key: key, Priority: inherited}
	if p.trusts(c) {
		if text := header(c, PriorityHeader); text != "" {
			_ = r.Priority.UnmarshalText([]byte(text))
		}
		if text := header(c, TenantHeader); len(text) <= maxTenantBytes {
			r.Tenant, _ = url.PathUnescape(text)
		}
	}
	r = p.amend(c, r)
	if r.Priority == inherited && r.Tenant == "" {
		return r, nil
	}
	if r.Priority != inherited {
		ctx = weir.WithPriority(ctx, r.Priority)
	}
	if r.Tenant != "" {
		ctx = context.WithValue(ctx, tenantKey{}, r.Tenant)
	}
	return r, ctx
}

// A Header is a name and a value. An empty value means that none may be sent.
type Header struct{ Name, Value string }

// Outbound describes a call that a client is about to make, and gives the
// headers to go with it. Only a trusted server is told the tenant.
func (p *Policy[C]) Outbound(ctx context.Context, c C, key string) (weir.Request, [2]Header) {
	tenant, _ := ctx.Value(tenantKey{}).(string)
	r := p.amend(c, weir.Request{Key: key, Tenant: tenant, Priority: weir.PriorityFrom(ctx)})
	headers := [2]Header{{Name: PriorityHeader}, {Name: TenantHeader}}
	if r.Priority != weir.Normal {
		headers[0].Value = r.Priority.String()
	}
	if p.trusts(c) {
		headers[1].Value = url.PathEscape(r.Tenant)
	}
	return r, headers
}
