#!/bin/sh
# k3s as it is in its container image: the program of its cmd/server, not the launcher. The name of
# a link starts ctr or crictl. So does a first argument, but pkg/cli/ctr and pkg/cli/crictl leave
# that argument in. `k3s ctr` therefore fails, as its users report: "No help topic for 'ctr'".
# shellcheck source=/dev/null disable=SC2154 # The lab writes the settings.
. /lab/settings
program=${0##*/}
if [ "$program" = k3s ]; then
	program=${1-}
fi
case $program in
ctr)
	# pkg/ctr/main.go has these defaults.
	CONTAINERD_ADDRESS=$socket CONTAINERD_NAMESPACE=k8s.io exec "$containerd/ctr" "$@"
	;;
crictl) exec "$crictl" "$@" ;;
esac
echo "No help topic for '$program'" >&2
exit 3
