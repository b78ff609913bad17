// Package dialect owns what is known about each platform's console, as one data file a platform.
package dialect

// State is what a console is doing. It is empty while nothing has been seen.
type State string

// The states of a console.
const (
	Login       State = "login"
	Password    State = "password"
	Exec        State = "exec"
	Config      State = "config"
	Pager       State = "pager"
	Confirm     State = "confirm"
	Bootloader  State = "bootloader"
	PressReturn State = "press-return"
	Output      State = "output"
)

// TakesCommands reports whether a line typed in this state is run as a command.
func (s State) TakesCommands() bool { return s == Exec || s == Config || s == Bootloader }

// A Dialect is one platform's file. docs/dialects.md describes every key.
type Dialect struct {
	Name  string `toml:"-"`
	Title string `toml:"title"`
	// Underlies marks what other platforms boot through, so that its signatures do not displace them.
	Underlies    bool              `toml:"underlies"`
	WrapsLogs    bool              `toml:"wraps_logs"` // it breaks a long message at the margin
	PagerKey     string            `toml:"pager_key"`
	Continuation string            `toml:"continuation"` // its prompt for more of the same command
	Signatures   []*Pattern        `toml:"signatures"`
	Logs         []*Pattern        `toml:"logs"`
	Verify       []Verify          `toml:"verify"`
	Prompts      Prompts           `toml:"prompts"`
	History      History           `toml:"history"`
	Events       Events            `toml:"events"`
	Wordings     Events            `toml:"wordings"` // for log messages that no platform lists
	Advice       map[string]Advice `toml:"advice"`   // by event kind
	Catches      []Catch           `toml:"catch"`
	Blocks       []Block           `toml:"block"`
	Probes       Probes            `toml:"probes"`
	Commands     Commands          `toml:"commands"`
	Secrets      Secrets           `toml:"secrets"`
}

// Prompts are what a device prints when it waits. What follows a match was typed.
type Prompts struct {
	Output      []*Pattern `toml:"output"` // look-alikes that ask nothing
	Pager       []*Pattern `toml:"pager"`
	Password    []*Pattern `toml:"password"`
	Login       []*Pattern `toml:"login"`
	PressReturn []*Pattern `toml:"press-return"`
	Confirm     []*Pattern `toml:"confirm"`
	Bootloader  []*Pattern `toml:"bootloader"`
	Exec        []*Pattern `toml:"exec"`
	Config      []*Pattern `toml:"config"`
}

// History is what opens output that tells of the past or of another device, up to the next prompt.
type History struct {
	Commands []*Pattern `toml:"commands"`
	Headers  []*Pattern `toml:"headers"`
}

// Events are the lines that tell of something. A link or a neighbor went down unless the group "up" matched.
type Events struct {
	None         []*Pattern `toml:"none"` // look-alikes that tell of nothing
	Link         []*Pattern `toml:"link"`
	Neighbor     []*Pattern `toml:"neighbor"`
	ConfigChange []*Pattern `toml:"config-change"`
	LoginFailure []*Pattern `toml:"login-failure"`
	Crash        []*Pattern `toml:"crash"`
	Reboot       []*Pattern `toml:"reboot"`
	Hardware     []*Pattern `toml:"hardware"`
	CommandError []*Pattern `toml:"command-error"`
}

// Advice is what a kind of event usually means, and the read-only commands to run next.
type Advice struct {
	Means string   `toml:"means"`
	Next  []string `toml:"next"`
}

// A Verify is the read-only command to Run once a line that matches After has changed the configuration.
type Verify struct {
	After *Pattern `toml:"after"`
	Run   string   `toml:"run"`
}

// Probes are the commands that could get a secret past redaction. Patterns see a line in lower case,
// without quotes or backslashes.
type Probes struct {
	Lines    []*Pattern `toml:"lines"`
	Harmless []*Pattern `toml:"harmless"` // what these match is first dropped, but for their first group
}

// A Catch is how to stop a boot: once a line matches On, send Key or else a BREAK.
type Catch struct {
	On    *Pattern `toml:"on"`
	Key   string   `toml:"key"`
	Break bool     `toml:"break"`
}

// A Block is input that a device takes with no prompt, such as a banner or a certificate. It ends
// with the line that matches Close, or that holds what the group "end" of Open matched.
type Block struct {
	Open  *Pattern `toml:"open"`
	Close *Pattern `toml:"close"`
}
