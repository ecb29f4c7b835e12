//go:build linux

package parts

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// Stack is what the projects of one language are built with. Its images stand in for the official ones: they have
// the same names, paths and variables, and empty caches. They differ in fetching from a mirror.
type Stack struct {
	Images map[string]string // Archives, by the image's name.
	Tools  []string          // Folders of the same toolchain's programs, which run on this machine.
}

const (
	rustVersion = "1.96.0"
	rustHome    = "/usr/local/rustup/toolchains/" + rustVersion + "-x86_64-unknown-linux-gnu"
	javaHome    = "/opt/java/openjdk"
	mavenHome   = "/usr/share/maven"

	// noDeps is for packages that Debian's libraries satisfy.
	noDeps = "--no-deps"

	mavenSettings = `<settings>
  <mirrors><mirror><id>lab</id><mirrorOf>*</mirrorOf><url>http://%s</url></mirror></mirrors>
</settings>
`
	cargoConfig = "[source.crates-io]\nreplace-with = \"lab\"\n\n[source.lab]\nregistry = \"sparse+http://%s/\"\n"
	npmConfig   = "registry=http://%s/\nreplace-registry-host=always\naudit=false\nupdate-notifier=false\n"
	pipConfig   = "[global]\nindex-url = http://%[1]s/\ntrusted-host = %[1]s\ndisable-pip-version-check = true\n"
)

// GoStack returns golang and distroless. Here and below, mirror is a host and a port.
func (c Cache) GoStack(ctx context.Context, mirror string) (Stack, error) {
	system, systemErr := c.compilerSystem(ctx)
	golang, err := c.goToolchain(ctx)
	if err := errors.Join(systemErr, err); err != nil {
		return Stack{}, err
	}
	return c.stack(ctx, []string{golang.bin()}, image{
		Name: "golang:1.26", Base: system, Layers: []string{golang.layer},
		Files: []file{{Path: "go/", Mode: 0o1777}, {Path: "go/bin/", Mode: 0o1777}, {Path: "go/src/", Mode: 0o1777}},
		Config: imageConfig{WorkingDir: "/go", Cmd: []string{"bash"}, Env: []string{
			pathWith("/go/bin:/usr/local/go/bin"), "GOLANG_VERSION=1.26", "GOTOOLCHAIN=local", "GOPATH=/go",
			"GOPROXY=http://" + mirror, "GOSUMDB=off",
		}},
	}, image{
		Name: "gcr.io/distroless/static:nonroot",
		Files: []file{
			{
				Path: "etc/passwd", Mode: 0o644,
				Text: "root:x:0:0:root:/root:/sbin/nologin\nnonroot:x:65532:65532::/home/nonroot:/sbin/nologin\n",
			},
			{Path: "etc/group", Mode: 0o644, Text: "root:x:0:\nnonroot:x:65532:\n"},
			{Path: "home/nonroot/", Mode: 0o755},
			{Path: "tmp/", Mode: 0o1777},
		},
		Config: imageConfig{User: "65532", WorkingDir: "/home/nonroot", Env: []string{searchPath}},
	})
}

// RustStack returns rust and debian. Links take the place of rustup's proxies.
func (c Cache) RustStack(ctx context.Context, mirror string) (Stack, error) {
	slim, slimErr := c.slimSystem(ctx)
	system, systemErr := c.compilerSystem(ctx)
	rust, err := c.condaToolchain(ctx, "rust", ".", rustHome,
		noDeps, "rust="+rustVersion, "rust-std-x86_64-unknown-linux-gnu="+rustVersion)
	if err := errors.Join(slimErr, systemErr, err); err != nil {
		return Stack{}, err
	}
	files := []file{
		{Path: "usr/local/cargo/", Mode: 0o777},
		{Path: "usr/local/cargo/config.toml", Mode: 0o644, Text: fmt.Sprintf(cargoConfig, mirror)},
	}
	for _, name := range []string{"cargo", "rustc", "rustdoc"} {
		files = append(files, file{Path: "usr/local/cargo/bin/" + name, Mode: 0o777, Link: rustHome + "/bin/" + name})
	}
	return c.stack(ctx, []string{rust.bin()}, image{
		Name: "rust:1", Base: system, Layers: []string{rust.layer}, Files: files,
		Config: imageConfig{Cmd: []string{"bash"}, Env: []string{
			pathWith("/usr/local/cargo/bin"), "RUSTUP_HOME=/usr/local/rustup", "CARGO_HOME=/usr/local/cargo",
			"RUST_VERSION=" + rustVersion,
		}},
	}, image{
		Name: "debian:bookworm-slim", Base: slim, Config: imageConfig{Cmd: []string{"bash"}, Env: []string{searchPath}},
	})
}

// JavaStack returns maven and eclipse-temurin.
func (c Cache) JavaStack(ctx context.Context, mirror string) (Stack, error) {
	system, systemErr := c.slimSystem(ctx)
	maven, mavenErr := c.condaToolchain(ctx, "maven", "opt/maven", mavenHome, noDeps, "maven=3.9.16")
	jdk, err := c.condaToolchain(ctx, "jdk", "lib/jvm", javaHome, noDeps, "openjdk=21.0.10")
	if err := errors.Join(systemErr, mavenErr, err); err != nil {
		return Stack{}, err
	}
	jre, err := c.javaRuntime(ctx, jdk)
	if err != nil {
		return Stack{}, err
	}
	env := []string{pathWith(javaHome + "/bin"), "JAVA_HOME=" + javaHome, "JAVA_VERSION=jdk-21", "LANG=C.UTF-8"}
	return c.stack(ctx, []string{jdk.bin(), maven.bin()}, image{
		Name: "maven:3.9-eclipse-temurin-21", Base: system, Layers: []string{jdk.layer, maven.layer},
		Files: []file{
			{Path: "usr/bin/mvn", Mode: 0o777, Link: mavenHome + "/bin/mvn"},
			{Path: mavenHome[1:] + "/conf/settings.xml", Mode: 0o644, Text: fmt.Sprintf(mavenSettings, mirror)},
		},
		Config: imageConfig{Cmd: []string{"mvn"}, Env: append(env, "MAVEN_HOME="+mavenHome, "MAVEN_CONFIG=/root/.m2")},
	}, image{Name: "eclipse-temurin:21-jre", Base: system, Layers: []string{jre.layer}, Config: imageConfig{Env: env}})
}

// NodeStack returns node.
func (c Cache) NodeStack(ctx context.Context, mirror string) (Stack, error) {
	const version = "22.22.3"
	system, systemErr := c.slimSystem(ctx)
	node, err := c.condaToolchain(ctx, "node", ".", "/usr/local", "nodejs="+version)
	if err := errors.Join(systemErr, err); err != nil {
		return Stack{}, err
	}
	return c.stack(ctx, []string{node.bin()}, image{
		Name: "node:22-slim", Base: system, Layers: []string{node.layer},
		Files:  []file{{Path: "usr/local/etc/npmrc", Mode: 0o644, Text: fmt.Sprintf(npmConfig, mirror)}},
		Config: imageConfig{Cmd: []string{"node"}, Env: []string{searchPath, "NODE_VERSION=" + version}},
	})
}

// PythonStack returns python.
func (c Cache) PythonStack(ctx context.Context, mirror string) (Stack, error) {
	const version = "3.12.15"
	system, systemErr := c.slimSystem(ctx)
	python, err := c.condaToolchain(ctx, "python", ".", "/usr/local", "python="+version, "pip")
	if err := errors.Join(systemErr, err); err != nil {
		return Stack{}, err
	}
	return c.stack(ctx, []string{python.bin()}, image{
		Name: "python:3.12-slim", Base: system, Layers: []string{python.layer},
		Files: []file{{Path: "etc/pip.conf", Mode: 0o644, Text: fmt.Sprintf(pipConfig, mirror)}},
		Config: imageConfig{
			Cmd: []string{"python3"}, Env: []string{searchPath, "LANG=C.UTF-8", "PYTHON_VERSION=" + version},
		},
	})
}

func (c Cache) stack(ctx context.Context, tools []string, images ...image) (Stack, error) {
	made := Stack{Images: map[string]string{}, Tools: tools}
	for _, img := range images {
		archive, err := c.imageArchive(ctx, img)
		if err != nil {
			return Stack{}, err
		}
		made.Images[img.Name] = archive
	}
	return made, nil
}

// slimSystem leaves out what the official slim images do, since a larger base would slow `kind load` unfairly.
func (c Cache) slimSystem(ctx context.Context) (string, error) {
	flags := []string{"--hook-dir=/usr/share/mmdebstrap/hooks/merged-usr"} // The package usrmerge would bring Perl.
	for _, folder := range []string{"doc", "info", "locale", "man"} {
		flags = append(flags, "--dpkgopt=path-exclude=/usr/share/"+folder+"/*")
	}
	return c.bootstrap(ctx, debian12, flags, "tzdata")
}

func (c Cache) compilerSystem(ctx context.Context) (string, error) {
	return c.debianSystem(ctx, debian12, "ca-certificates", "gcc", "git", "libc6-dev", "make", "pkg-config")
}

func pathWith(first string) string { return strings.Replace(searchPath, "=", "="+first+":", 1) }
