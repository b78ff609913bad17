package config

// LEDs configures the status LED.
type LEDs struct {
	Status string `toml:"status" doc:"GPIO pin of the status LED. Default: the board's ACT LED."`
}
