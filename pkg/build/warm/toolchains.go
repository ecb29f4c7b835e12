package warm

import "regexp"

// toolchain is a compiler or a package manager, with what it keeps from one build to the next.
type toolchain struct {
	name string
	// programs matches a script that calls it, and images a base image that has it.
	programs, images *regexp.Regexp
	// markers are the files at the top of a context by which a script or make is likely to call it.
	markers []string
	caches  []toolCache
	// areRivals is true if a step uses just one of the caches, so that its own mount of any leaves nothing to keep.
	areRivals bool
}

// toolCache is one thing that a toolchain keeps. The step's script knows it by its name.
type toolCache struct {
	Name string
	// Folders are where the tool keeps it by default, with ~ for the home folder.
	Folders []string
	// Filter is set for downloads, which are copied into those folders, and out of them again. It is a shell pipeline
	// that passes the paths which are the same whenever they are fetched.
	Filter string
	// Variable, if set, gets the Value unless the step has one of its own. The script expands it.
	Variable, Value string
	// Shim is set for a cache that needs a wrapper around this program.
	Shim string
	// isIncremental is true if a build with it may differ from one without, so that only a loop gets it.
	isIncremental bool
	// doubt matches a script that handles the cache by itself.
	doubt *regexp.Regexp
}

// homes are the home folders in which caches are used. Only for these can devload tell that no COPY takes a cache.
var homes = []string{"/root", "/home/*", "/opt/app-root/src"}

func words(alternatives string) *regexp.Regexp {
	return regexp.MustCompile(`(?:^|[\s;&|(/"'])(?:` + alternatives + `)(?:$|[\s;&|):@"'-])`)
}

var toolchains = []toolchain{
	{
		name: "go", programs: words(`go|xx-go`), images: words(`golang|go`), markers: []string{"go.mod", "go.work"},
		caches: []toolCache{
			{
				Name: "go-build", Folders: []string{"~/.cache/go-build"}, Shim: "go",
				doubt: regexp.MustCompile(`GOCACHE`),
			},
			{
				// With no .ziphash, Go checks each archive against go.sum again.
				Name: "go-modules", Folders: []string{"/go/pkg/mod/cache/download", "~/go/pkg/mod/cache/download"},
				Filter: `grep -E '/@v/v[^/]*\.(zip|mod|info)$'`, doubt: regexp.MustCompile(`GOMODCACHE|GOPATH`),
			},
		},
	},
	{
		name: "cargo", programs: words(`cargo|xx-cargo`), images: words(`rust`), markers: []string{"Cargo.toml"},
		caches: []toolCache{
			{
				Name: "crates", Folders: []string{"/usr/local/cargo/registry/cache", "~/.cargo/registry/cache"},
				Filter: `grep '\.crate$'`, doubt: regexp.MustCompile(`CARGO_HOME`),
			},
			{
				Name: "cargo-build", Shim: "cargo", isIncremental: true,
				doubt: regexp.MustCompile(`/deps\b|(release|debug)/build\b|\.fingerprint|chef`),
			},
		},
	},
	{
		name: "maven", programs: words(`mvnw?`), images: words(`maven`), markers: []string{"pom.xml"},
		caches: []toolCache{
			{Name: "maven", Folders: []string{"~/.m2/repository"}, Filter: "from_central"},
			{Name: "maven-start", Variable: "MAVEN_OPTS", Value: "$(quick_java)"},
			{Name: "maven-wrapper", Folders: []string{"~/.m2/wrapper/dists"}, Filter: "grep -v SNAPSHOT"},
		},
	},
	{
		name: "gradle", programs: words(`gradlew?`), images: words(`gradle`),
		markers: []string{"build.gradle", "build.gradle.kts"},
		caches: []toolCache{
			// Each file there is in a folder that is named after its SHA-1.
			{Name: "gradle", Folders: []string{"~/.gradle/caches/modules-2/files-2.1"}, Filter: "cat"},
			{Name: "gradle-wrapper", Folders: []string{"~/.gradle/wrapper/dists"}, Filter: `grep -v '\.lck$'`},
		},
	},
	{
		name: "dotnet", programs: words(`dotnet`), images: words(`dotnet/sdk`),
		caches: []toolCache{{Name: "nuget", Folders: []string{"~/.nuget/packages"}, Filter: "from_nuget_org"}},
	},
	{
		name: "node", programs: words(`npm|npx|pnpm|yarn`), images: words(`node`), markers: []string{"package.json"},
		caches: []toolCache{
			{Name: "npm", Folders: []string{"~/.npm/_cacache/content-v2"}, Filter: "cat"},
			{Name: "pnpm", Folders: []string{"~/.local/share/pnpm/store", "/pnpm/store"}, Filter: "as_published"},
			{
				Name: "yarn", Folders: []string{"/usr/local/share/.cache/yarn", "~/.cache/yarn"},
				Filter: `grep -e '-[0-9a-f]\{40\}-integrity/'`,
			},
			{Name: "yarn-berry", Folders: []string{"~/.yarn/berry/cache"}, Filter: `grep -e '-npm-.*\.zip$'`},
		},
	},
	{
		name: "python", programs: words(`pip3?|uv`), images: words(`python|uv`),
		markers: []string{"requirements.txt", "pyproject.toml"}, areRivals: true,
		caches: []toolCache{
			// The wheels that either tool has built are left out, since they depend on the system's libraries.
			{Name: "pip", Folders: []string{"~/.cache/pip"}, Filter: `grep '^\./http'`},
			// By default uv links a package's files to its cache, where the step's own edits would then show.
			{
				Name: "uv", Folders: []string{"~/.cache/uv"}, Filter: "from_pypi",
				Variable: "UV_LINK_MODE", Value: "copy",
			},
		},
	},
}

// callsScript matches a script that may call any toolchain by way of another.
var callsScript = words(`make|gmake|just|task|mage|rake|sh|bash|\./[^\s;&|]+|[^\s;&|]+\.sh`)
