// This program needs no Dockerfile and no devload.yaml: `devload build` makes hello-go:dev from it.
package main

import "fmt"

func main() {
	fmt.Println("Hello from Go!")
}
