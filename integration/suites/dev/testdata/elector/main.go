// Command elector campaigns for a Lease as a kubebuilder operator does, and never releases it.
// Each leader adds its build to a file that the pods share, and locks that file until its process ends.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func main() {
	build := strings.TrimSpace(string(must(os.ReadFile("/build"))))
	host := must(os.Hostname())
	go func() { log.Fatal(http.ListenAndServe(":8081", nil)) }()
	// It goes on leading for a while after the signal, so that a Lease which is freed too early has two leaders.
	stopped := make(chan os.Signal, 1)
	signal.Notify(stopped, syscall.SIGTERM)
	go func() {
		<-stopped
		time.Sleep(must(time.ParseDuration(os.Getenv("LINGER"))))
		os.Exit(0)
	}()

	leaderelection.RunOrDie(context.Background(), leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: os.Getenv("NAMESPACE"), Name: "leader"},
			Client:     coordinationv1.NewForConfigOrDie(must(rest.InClusterConfig())),
			LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
		},
		LeaseDuration: must(time.ParseDuration(os.Getenv("LEASE"))),
		RenewDeadline: 10 * time.Second,
		RetryPeriod:   2 * time.Second,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { lead(build) },
			OnStoppedLeading: func() { log.Fatal("lost the Lease") },
		},
	})
}

func lead(build string) {
	leaders := must(syscall.Open("/shared/leaders", syscall.O_CREAT|syscall.O_APPEND|syscall.O_WRONLY, 0o644))
	if syscall.Flock(leaders, syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		build += "-beside-another"
	}
	must(syscall.Write(leaders, []byte(build+"\n")))
	fmt.Println(build, "leads")
	if build == "crash" {
		os.Exit(1)
	}
}

func must[Value any](value Value, err error) Value {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
