package config

// LEDs configures the status LED. A port's LED is among that port's settings.
type LEDs struct {
	Status    string `toml:"status" doc:"The status LED: a pin such as GPIO17, one of the board's LEDs such as PWR, or none. Default: a Raspberry Pi's ACT LED."`
	ActiveLow bool   `toml:"active_low" doc:"The status LED lights when its pin is low."`
}
