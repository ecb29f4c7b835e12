//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

const (
	linkBytesPerSecond = 50_000_000 / 8
	linkBurst          = 64 << 10
	// thirdPartyDockerfile shares a Debian among the images, as official images do.
	thirdPartyDockerfile = "FROM scratch\nADD %s /\nCOPY --from=goroot %s /opt\nCMD [\"true\"]\n"
)

// thirdPartyFolders are the parts of the Go distribution that make the five images differ.
var thirdPartyFolders = []string{"bin", "pkg", "src/cmd", "src/crypto", "test"}

// preload fills empty nodes. The peer is devload with an empty cache, which fetches each layer once.
// Nodes that pull by themselves would each fetch it.
func (r *rig) preload(ctx context.Context) error {
	if err := r.startRegistry(ctx); err != nil {
		return err
	}
	host, err := r.startSlowLink(ctx)
	if err != nil {
		return err
	}
	images, err := r.pushThirdParties(ctx, host)
	if err != nil {
		return err
	}
	file := filepath.Join(r.user.Home, "preload.yaml")
	list := "preload:\n- " + strings.Join(namesOf(images), "\n- ")
	if err := os.WriteFile(file, []byte(list), 0o644); err != nil {
		return err
	}
	filling := func(title, program, cache string, isKept bool) side {
		cache = filepath.Join(r.user.Home, cache)
		l := r.devloadLoader()
		l.title = title
		l.load = func(ctx context.Context, _ ...string) (sample, error) {
			cmd := r.asUser(ctx, program, "load", "-f", file)
			cmd.Env = append(cmd.Env, "XDG_CACHE_HOME="+cache)
			return timeDevload(cmd)
		}
		return r.loading(l, images, func(ctx context.Context) error {
			if err := r.emptyNodes(ctx, l.nodes, images[0]); err != nil || isKept {
				return err
			}
			return os.RemoveAll(cache)
		})
	}
	cached := filling("devload", r.devload, "full-cache", true)
	if _, err := cached.runOnce(ctx); err != nil {
		return err
	}
	t := trial{situation: "Five third-party images into empty nodes, from the cache", cold: true, maxRounds: fewRounds}
	if r.baseline != "" {
		t.targets = []target{timesAsFast(1.5), littleMemory}
		return r.compare(ctx, t, cached, filling(baselineTitle, r.baseline, "full-cache", true))
	}
	return r.compare(ctx, t, cached, filling("Fetching them at 50 Mbit/s", r.devload, "empty-cache", false))
}

// pushThirdParties returns the images under the names that they have behind the link at host.
func (r *rig) pushThirdParties(ctx context.Context, host string) (images []image, _ error) {
	debianDir, debianFile := filepath.Split(r.lab.Parts.DebianSystem)
	for i, folder := range thirdPartyFolders {
		path := fmt.Sprintf("/bench/third-party%d:1", i)
		dockerfile := fmt.Sprintf(thirdPartyDockerfile, debianFile, folder)
		err := r.workload.buildx(ctx, registryHost+path, dockerfile,
			"--provenance=false", "--build-context", "goroot="+r.workload.goroot, debianDir)
		if err != nil {
			return nil, err
		}
		if err := r.docker(ctx, "push", registryHost+path); err != nil {
			return nil, err
		}
		built, err := r.workload.inspect(ctx, registryHost+path)
		if err != nil {
			return nil, err
		}
		built.name = host + path
		images = append(images, built)
	}
	return images, nil
}

// startSlowLink serves the registry on another port until the case ends. All its connections share one rate.
func (r *rig) startSlowLink(ctx context.Context) (host string, _ error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	limiter := rate.NewLimiter(linkBytesPerSecond, linkBurst)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + registryPort})
	proxy.ModifyResponse = func(response *http.Response) error {
		response.Body = slowBody{response.Body, limiter}
		return nil
	}
	server := &http.Server{Handler: proxy, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	r.afterCase(func(context.Context) error { return server.Close() })
	return listener.Addr().String(), nil
}

type slowBody struct {
	io.ReadCloser
	limiter *rate.Limiter
}

func (b slowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p[:min(len(p), linkBurst)])
	time.Sleep(b.limiter.ReserveN(time.Now(), n).Delay())
	return n, err
}
