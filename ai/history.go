package ai

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"consoled/ai/model"
	"consoled/internal/store"
)

const (
	// MaxMessages bounds a request: the instructions, the history and the question.
	MaxMessages = 20
	// maxStored is how many messages are kept for each user.
	maxStored = 2000
	// within chooses the user's messages whose scope holds nothing but what ?2 does, so that what
	// was said about one port never reaches a conversation that does not name it.
	within = `user = ?1 AND NOT EXISTS (SELECT 1 FROM json_each(scope) WHERE value NOT IN (SELECT value FROM json_each(?2)))`
)

// key is the scope as it is stored: a JSON array of its kind and its ports' IDs.
func (s Scope) key() string {
	key := []string{"/port"}
	if s.Global {
		key[0] = "/global"
	}
	for _, port := range s.Ports {
		key = append(key, port.Info().ID)
	}
	encoded, _ := json.Marshal(key) // strings cannot fail
	return string(encoded)
}

// history returns the latest exchanges that fit in budget bytes. Behind a bad disk there are none.
func (o *Observer) history(ctx context.Context, s Scope, budget int) (messages []model.Message) {
	scan := func(rows *sql.Rows, m *model.Message) error { return rows.Scan(&m.Role, &m.Content) }
	query := "SELECT role, text FROM conversations WHERE " + within + " AND time >= ?3 ORDER BY id DESC LIMIT ?4"
	for message, err := range store.Query(ctx, o.Store, scan, query, s.Who.User, s.key(), o.oldest(), MaxMessages-2) {
		if budget -= len(message.Content); err != nil || budget < 0 {
			break
		}
		messages = append(messages, message)
	}
	messages = messages[:len(messages)&^1] // some chat templates insist on whole pairs
	slices.Reverse(messages)
	return messages
}

func (o *Observer) remember(s Scope, question string, reply model.Reply) {
	reply.Answer, reply.Question = o.redact(s, reply.Answer), o.redact(s, reply.Question)
	for i, step := range reply.Steps {
		reply.Steps[i].Command, reply.Steps[i].Why = o.redact(s, step.Command), o.redact(s, step.Why)
	}
	encoded, _ := json.Marshal(reply) // strings cannot fail
	o.Store.Queue("INSERT INTO conversations (time, user, scope, role, text) VALUES (?1, ?2, ?3, ?4, ?5), (?1, ?2, ?3, ?6, ?7)",
		o.Age().Milliseconds(), s.Who.User, s.key(), model.User, cmp.Or(question, model.Analyse), model.Assistant, string(encoded))
	o.Store.Queue(`DELETE FROM conversations WHERE time < ?3 OR user = ?1 AND id <=
		(SELECT id FROM conversations WHERE user = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)`, s.Who.User, maxStored, o.oldest())
}

// oldest is the time before which a conversation has outlived the recordings that it quotes.
func (o *Observer) oldest() int64 {
	return (o.Age() - time.Duration(o.Config().Recording.Keep)).Milliseconds()
}

// Clear forgets a scope's conversation.
func (o *Observer) Clear(s Scope) {
	o.Store.Queue("DELETE FROM conversations WHERE "+within, s.Who.User, s.key())
}

// Forget removes every conversation that touched a port, as part of purging it.
func (o *Observer) Forget(portID string) {
	o.Store.Queue("DELETE FROM conversations WHERE ? IN (SELECT value FROM json_each(scope))", portID)
}
