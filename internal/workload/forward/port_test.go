package forward

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestAConnectionWaitsForThePodThatReplacesAnOutgoingOne(t *testing.T) {
	s := startSite(t)
	s.start("v1-ready")
	s.outgoing.Store("v1-ready", true)
	awaitWatch := s.awaitRequests(1, "watch=true")
	c := s.connect(s.open("svc", "web", "80"))
	c.get("/")
	awaitWatch()
	s.start("v2-running")
	c.want("v2-running /")
}

func TestARequestIsSentAgainUntilTheProgramListens(t *testing.T) {
	s := startSite(t)
	s.addPod("v1-running")
	awaitSecondTry := s.awaitRequests(2, "POST ")
	c := s.connect(s.open("pod", "v1-running", "http"))
	c.get("/first")
	awaitSecondTry()
	s.serve("v1-running")
	c.want("v1-running /first")
	c.get("/second")
	c.want("v1-running /second")
}

func TestAKeptConnectionFollowsARollout(t *testing.T) {
	s := startSite(t)
	s.start("v1-ready")
	c := s.connect(s.open("svc", "web", "80"))
	c.get("/before")
	c.want("v1-ready /before")

	s.start("v2-ready")
	c.get("/beside")
	c.want("v1-ready /beside")

	s.outgoing.Store("v1-ready", true)
	c.get("/after")
	c.want("v2-ready /after")
}

func TestAKeptConnectionLeavesADeletedPod(t *testing.T) {
	s := startSite(t)
	s.start("v1-ready")
	c := s.connect(s.open("svc", "web", "80"))
	c.get("/")
	c.want("v1-ready /")
	s.start("v2-ready")
	s.RemovePod("v1-ready")
	// The old pod answers until the watch has shown its deletion.
	for c.get("/"); c.read() == "v1-ready /"; c.get("/") {
		time.Sleep(10 * time.Millisecond)
	}
	c.get("/")
	c.want("v2-ready /")
}

func TestAnAnswerUnderWayDrainsFromAPodThatIsLeaving(t *testing.T) {
	s := startSite(t)
	s.addPod("v1-ready")
	finish := make(chan struct{})
	s.Listen("v1-ready", podPort, func(connection io.ReadWriter) {
		fmt.Fprintln(connection, "the start")
		select {
		case <-finish:
			fmt.Fprintln(connection, "the end")
		case <-t.Context().Done():
		}
	})
	c := s.connect(s.open("svc", "web", "80"))
	c.get("/")
	c.want("the start")

	awaitCheck := s.awaitRequests(1, "GET /api/v1/namespaces/default/pods/v1-ready")
	s.start("v2-ready")
	s.outgoing.Store("v1-ready", true)
	s.RemovePod("v1-ready")
	awaitCheck()
	time.Sleep(100 * time.Millisecond) // This leaves time for a wrong close.
	close(finish)
	c.want("the end")
	c.want("")
}

func TestAKeptConnectionDoesNotMoveAmidAStreamedAnswer(t *testing.T) {
	s := startSite(t)
	s.addPod("v1-ready")
	s.Listen("v1-ready", podPort, func(connection io.ReadWriter) {
		requests := bufio.NewReader(connection)
		for _, piece := range []string{
			"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nrow 1\n\r\n",
			"6\r\nrow 2\n\r\n0\r\n\r\n" + "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nearly\n",
			"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nstale\n",
		} {
			if _, err := http.ReadRequest(requests); err != nil {
				return
			}
			fmt.Fprint(connection, piece)
		}
	})
	c := s.connect(s.open("svc", "web", "80"))
	c.get("/rows")
	c.want("row 1")

	s.start("v2-ready")
	s.outgoing.Store("v1-ready", true)
	c.get("/early")
	c.want("row 2")
	c.want("early")
	c.get("/next")
	c.want("v2-ready /next")
}

func TestTheOldPodServesWhileTheNewOneCrashes(t *testing.T) {
	for name, isRollingOut := range map[string]bool{"amid the rollout": true, "after it has failed": false} {
		t.Run(name, func(t *testing.T) {
			s := startSite(t)
			s.start("v1-ready")
			if isRollingOut {
				s.outgoing.Store("v1-ready", true)
			}
			port := s.open("svc", "web", "80")
			becomes := func(state, answering string) {
				t.Helper()
				pod := podFrom("v2-" + state)
				pod.Name, pod.UID = "v2", "v2"
				s.putPod(pod)
				c := s.connect(port)
				for _, path := range []string{"/first", "/kept"} {
					c.get(path)
					c.want(answering + " " + path)
				}
			}
			becomes("crashing", "v1-ready")
			becomes("recovered", "v1-ready")
			s.serve("v2")
			becomes("restarted", "v1-ready")
			becomes("recovered", "v2")
			s.wantNote(port,
				"goes to the older pod v1-ready, since pod v2 has crashed: container main exited with status 3")
		})
	}
}

func TestAWaitingConnectionGoesToTheOldPodOnceTheNewOneCrashes(t *testing.T) {
	s := startSite(t)
	s.start("v1-ready")
	s.outgoing.Store("v1-ready", true)
	s.addPod("v2-running")
	awaitSecondTry := s.awaitRequests(2, "POST /api/v1/namespaces/default/pods/v2-running/")
	c := s.connect(s.open("svc", "web", "80"))
	c.get("/")
	awaitSecondTry()
	crashed := podFrom("v2-crashing")
	crashed.Name = "v2-running"
	s.putPod(crashed)
	c.want("v1-ready /")
}

func TestAfterAFailedRolloutTheNewPodTakesOverWhenItListens(t *testing.T) {
	s := startSite(t)
	s.start("v1-ready")
	s.addPod("v2-running")
	port := s.open("svc", "web", "80")
	c := s.connect(port)
	c.get("/")
	c.want("v1-ready /")
	s.wantNote(port, "goes to the older pod v1-ready, since pod v2-running does not listen")
	s.serve("v2-running")
	c = s.connect(port)
	c.get("/")
	c.want("v2-running /")
}

func TestOnlyTheFirstConnectionWaitsForAPodThatCannotStart(t *testing.T) {
	for state, why := range map[string]string{
		"imageless": "container main waits: ErrImageNeverPull: absent", "unschedulable": "no node takes it yet: full",
	} {
		t.Run(state, func(t *testing.T) {
			s := startSite(t)
			s.start("v1-ready")
			s.addPod("v2-" + state)
			s.outgoing.Store("v1-ready", true)
			s.outgoing.Store("v2-"+state, true)
			port := s.open("svc", "web", "80")
			for _, mustWait := range []bool{true, false} {
				began := time.Now()
				c := s.connect(port)
				c.get("/")
				c.want("v1-ready /")
				if took := time.Since(began); took >= shortStall != mustWait {
					t.Errorf("a connection took %s; should it have waited: %t", took, mustWait)
				}
			}
			s.wantNote(port, "goes to the older pod v1-ready, since pod v2-"+state+" cannot start: "+why)
		})
	}
}

func TestWithOnlyACrashingPodAConnectionFailsAtOnce(t *testing.T) {
	s := startSite(t)
	s.addPod("v1-imageless")
	s.addPod("v2-crashing")
	port := s.open("svc", "web", "80")
	for range 2 {
		s.connect(port).want("")
	}
	s.wantNote(port, "failed: pod v2-crashing has crashed: container main exited with status 3")
}

func TestAFailureIsNotedOnce(t *testing.T) {
	s := startSite(t)
	port := s.open("svc", "web", "81")
	for range 2 {
		s.connect(port).want("")
	}
	s.wantNote(port, "failed: service/web has no TCP port 81; forward to one of these: 80")
}

func TestAForbiddenForwardIsNotTriedAgain(t *testing.T) {
	s := startSite(t)
	s.start("v1-ready")
	s.Intercept(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/portforward") {
			http.Error(w, "this user may not forward", http.StatusForbidden)
			return
		}
		server.ServeHTTP(w, r)
	})
	s.connect(s.open("svc", "web", "80")).want("")
	if len(s.notes) != 1 || !strings.Contains(<-s.notes, "this user may not forward") {
		t.Error("no note gives the server's refusal")
	}
}

func TestAPortInUse(t *testing.T) {
	s := startSite(t)
	first := s.open("svc", "web", "80")
	rule := first.rule
	rule.LocalPort = first.Address.Port()
	if _, err := Open(t.Context(), rule, s); err == nil || !strings.Contains(err.Error(), "is in use") {
		t.Errorf("got %v", err)
	}
	rule.AnyLocalPort = true
	second, err := Open(t.Context(), rule, s)
	s.check(err)
	second.Close()
}
