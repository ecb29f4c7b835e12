package spec

// Flags collects the words for `docker build` that another tool's settings stand for.
type Flags []string

// Add adds --NAME=VALUE for each value that is not empty.
func (f *Flags) Add(name string, values ...string) {
	for _, value := range values {
		if value != "" {
			*f = append(*f, "--"+name+"="+value)
		}
	}
}

// AddIf adds --NAME if the setting is on.
func (f *Flags) AddIf(name string, isOn bool) {
	if isOn {
		*f = append(*f, "--"+name)
	}
}
