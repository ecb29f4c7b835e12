// Command holdopen keeps files open for reading, as a virus scanner or another devload does.
//
//	holdopen DURATION PATTERN
//
// It prints one line once all files that match are open.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: holdopen DURATION PATTERN")
	}
	duration, err := time.ParseDuration(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	paths, err := filepath.Glob(os.Args[2])
	if err != nil || len(paths) == 0 {
		log.Fatalf("no file matches %s: %v", os.Args[2], err)
	}
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			log.Fatal(err)
		}
		defer file.Close()
	}
	fmt.Println("holding")
	time.Sleep(duration)
}
