package session

import "context"

// deliver sends what a terminal typed or pasted.
func (c *Console) deliver(ctx context.Context, keys []byte) error { return c.Client.Send(ctx, keys) }
