//go:build unix

package link

import "syscall"

// Run replaces this process, so the tool has its streams, its signals and its exit status. It returns only on failure.
func (r Real) Run(args []string) (status int, _ error) {
	return 0, syscall.Exec(r.Path, append([]string{r.Path}, args...), r.environment())
}
