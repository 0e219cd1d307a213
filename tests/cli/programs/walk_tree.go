// Reads every file below the current folder on small stacks, and prints their total size and how often it slept.
package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

func read(path string, depth int) int {
	if depth > 0 {
		return read(path, depth-1)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		panic(err)
	}
	return len(text)
}

func main() {
	runtime.GOMAXPROCS(1)
	var paths []string
	filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	})
	sizes, total := make(chan int, len(paths)), 0
	for i, path := range paths {
		go func(path string, depth int) { sizes <- read(path, depth) }(path, i%100)
	}
	for range paths {
		total += <-sizes
	}
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	fmt.Println(total)
	fmt.Fprintln(os.Stderr, usage.Nvcsw)
}
