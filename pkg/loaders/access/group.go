package access

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
)

// accessAdvice says how to get access to a socket.
// For MicroK8s, it distinguishes a user who never joined the group from a user who joined it after logging in.
func accessAdvice(socket string) string {
	const otherwise = "run devload on a terminal, where sudo can ask, or pass --via pod"
	group, err := user.LookupGroup("snap_microk8s") // The strict snap's.
	if err != nil {
		group, err = user.LookupGroup("microk8s")
	}
	current, userErr := user.Current()
	if !strings.Contains(socket, "/microk8s/") || err != nil || userErr != nil {
		return otherwise
	}
	listed, _ := current.GroupIds()
	held, _ := os.Getgroups()
	id, _ := strconv.Atoi(group.Gid)
	switch {
	case slices.Contains(held, id):
		return fmt.Sprintf("the socket is not open to the %s group, as under CIS hardening; %s", group.Name, otherwise)
	case slices.Contains(listed, group.Gid):
		return fmt.Sprintf("you joined the %s group after you logged in; log in again, or run `newgrp %[1]s`",
			group.Name)
	}
	return fmt.Sprintf("you are not in the %s group; run `sudo usermod -aG %[1]s %s`, then `newgrp %[1]s`",
		group.Name, current.Username)
}
