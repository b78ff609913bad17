package dialect

// Commands is a platform's command grammar.
type Commands struct{}
