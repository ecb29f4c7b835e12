package workload

import (
	"cmp"
	"fmt"
	"os"
	"sync"
)

// ThisProcess describes this devload to the others that change the same workloads, so that their users can find it.
var ThisProcess = sync.OnceValue(func() string {
	host, _ := os.Hostname() // The other parts still help.
	folder, _ := os.Getwd()
	user := cmp.Or(os.Getenv("USER"), os.Getenv("USERNAME"), fmt.Sprint("uid ", os.Getuid()))
	return fmt.Sprintf("%s@%s, pid %d, in %s", user, host, os.Getpid(), folder)
})
