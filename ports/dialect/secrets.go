package dialect

// Secrets says where a platform prints secrets.
type Secrets struct{}
