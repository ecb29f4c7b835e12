#!/usr/bin/env bash
set -euo pipefail
part=$PWD
export CGO_ENABLED=0 GOWORK=off

GOBIN=$TMPDIR go install sigs.k8s.io/kubebuilder/v4@v4.16.0
mkdir project added
cd project
"$TMPDIR/kubebuilder" init --domain example.com --repo example.com/operator --project-name operator
"$TMPDIR/kubebuilder" create api --group webapp --version v1 --kind Guestbook --resource --controller
make manifests
rm -r bin
controller=internal/controller/guestbook_controller.go
sed -i 's|_ = logf.FromContext(ctx)|logf.FromContext(ctx).Info("Reconciling", "mark", "unedited")|' $controller
grep -q unedited $controller

# The download folder of an empty module cache becomes a proxy with just these modules.
export GOMODCACHE=$TMPDIR/modules GOFLAGS=-modcacherw
go mod download
cp go.mod go.sum ../added
cd ../added
go get github.com/dustin/go-humanize@v1.0.1
go mod download
mv "$GOMODCACHE/cache/download" "$part/mirror"
