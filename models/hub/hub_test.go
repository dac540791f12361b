package hub_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/slope/slope/models/hub"
)

const (
	model   = "owner/model"
	commit  = "1111111111111111111111111111111111111111"
	commit2 = "2222222222222222222222222222222222222222"
)

var weights = strings.Repeat("0123456789", 10_000)

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// fakeHub serves one model on the loopback interface, and points the environment at itself.
type fakeHub struct {
	root, dir string // the whole cache, and the model's folder in it

	mu      sync.Mutex
	main    string
	commits map[string]map[string]string
	log     []string
	// hook sees each request once the headers are set, and returns true if it answered.
	hook func(w http.ResponseWriter, r *http.Request) bool
}

func newHub(t *testing.T, files map[string]string) *fakeHub {
	h := &fakeHub{main: commit, commits: map[string]map[string]string{commit: files}}
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	home := t.TempDir()
	h.root = filepath.Join(home, "hub")
	h.dir = filepath.Join(h.root, "models--owner--model")
	for _, key := range []string{"HF_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_OFFLINE"} {
		t.Setenv(key, "")
	}
	t.Setenv("HF_HOME", home)
	t.Setenv("HF_ENDPOINT", server.URL)
	return h
}

func (h *fakeHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	revision, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"+model+"/resolve/"), "/")
	h.mu.Lock()
	h.log = append(h.log, strings.TrimSpace(r.Method+" "+name+" "+r.Header.Get("Range")))
	if revision == "main" {
		revision = h.main
	}
	content, ok := h.commits[revision][name]
	hook := h.hook
	h.mu.Unlock()

	w.Header().Set("X-Repo-Commit", revision)
	w.Header().Set("ETag", `"`+digest(content)+`"`)
	switch {
	case hook != nil && hook(w, r):
	case ok:
		serve(w, r, content)
	default:
		w.Header().Set("X-Error-Code", "EntryNotFound")
		w.WriteHeader(http.StatusNotFound)
	}
}

func serve(w http.ResponseWriter, r *http.Request, content string) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
}

func (h *fakeHub) setHook(hook func(http.ResponseWriter, *http.Request) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.hook = hook
}

// requests returns the requests made since the last call.
func (h *fakeHub) requests() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	log := h.log
	h.log = nil
	return log
}

func (h *fakeHub) wantRequests(t *testing.T, want ...string) {
	t.Helper()
	if got := h.requests(); !slices.Equal(got, want) {
		t.Errorf("requests are %q, want %q", got, want)
	}
}

func open(t *testing.T, opts ...hub.Option) *hub.Repo {
	t.Helper()
	repo, err := hub.Open(model, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return repo
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(content), 0o666)); err != nil {
		t.Fatal(err)
	}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %.20q (%d bytes, error %v), want %.20q", path, got, len(got), err, want)
	}
}

func wantFile(t *testing.T, repo *hub.Repo, name, want string) {
	t.Helper()
	path, err := repo.File(t.Context(), name)
	if err != nil {
		t.Error(err)
		return
	}
	wantContent(t, path, want)
}

func wantError(t *testing.T, repo *hub.Repo, name, want string) {
	t.Helper()
	if _, err := repo.File(t.Context(), name); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("File(%q) gave the error %v, want one with %q", name, err, want)
	}
}

func TestLayout(t *testing.T) {
	const name = "a b/100%?#.json"
	h := newHub(t, map[string]string{name: "{}", "empty": ""})
	wantFile(t, open(t), name, "{}")
	wantFile(t, open(t), "empty", "")
	wantContent(t, filepath.Join(h.dir, "refs/main"), commit)
	wantContent(t, filepath.Join(h.dir, "snapshots", commit, name), "{}")
	if target, err := os.Readlink(filepath.Join(h.dir, "snapshots", commit, name)); err == nil {
		if want := filepath.Join("../../../blobs", digest("{}")); target != want {
			t.Errorf("the link points at %s, want %s", target, want)
		}
	}

	elsewhere := t.TempDir()
	t.Setenv("HF_HUB_CACHE", elsewhere)
	wantFile(t, open(t), name, "{}")
	wantContent(t, filepath.Join(elsewhere, "models--owner--model/refs/main"), commit)
}

func TestCachedStartIsSilent(t *testing.T) {
	for _, mirror := range []bool{false, true} {
		h := newHub(t, map[string]string{"config.json": "{}"})
		h.setHook(func(w http.ResponseWriter, r *http.Request) bool {
			if !mirror || !strings.HasSuffix(r.URL.Path, "optional") {
				return false
			}
			clear(w.Header())
			w.WriteHeader(http.StatusNotFound)
			return true
		})
		for _, want := range [][]string{{"HEAD config.json", "GET config.json", "HEAD optional"}, nil} {
			repo := open(t)
			wantFile(t, repo, "config.json", "{}")
			if _, err := repo.File(t.Context(), "optional"); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("a missing file gave %v", err)
			}
			h.wantRequests(t, want...)
		}
		if _, err := os.Stat(filepath.Join(h.dir, ".no_exist", commit, "optional")); (err != nil) != mirror {
			t.Errorf("mirror is %t, and looking for the shared marker gave %v", mirror, err)
		}
	}
}

func TestOffline(t *testing.T) {
	h := newHub(t, map[string]string{"b": "B"})
	write(t, filepath.Join(h.dir, "refs/main"), commit)
	write(t, filepath.Join(h.dir, "snapshots", commit, "a"), "A")
	t.Setenv("HF_HUB_OFFLINE", "yes")
	repo := open(t, hub.Refresh())
	wantFile(t, repo, "a", "A")
	if _, err := repo.File(t.Context(), "b"); !errors.Is(err, hub.ErrOffline) {
		t.Errorf("got %v, want ErrOffline", err)
	}
	h.wantRequests(t)
}

func TestFilesComeFromOneCommit(t *testing.T) {
	h := newHub(t, map[string]string{"a": "old a", "b": "old b", "same": "same"})
	wantFile(t, open(t), "same", "same")
	h.mu.Lock()
	h.main, h.commits[commit2] = commit2, map[string]string{"a": "new a", "b": "new b", "same": "same"}
	h.mu.Unlock()
	wantFile(t, open(t), "a", "old a")

	h.requests()
	wantFile(t, open(t, hub.Refresh()), "same", "same")
	h.wantRequests(t, "HEAD same")
	wantFile(t, open(t), "a", "new a")
	wantFile(t, open(t, hub.Revision(commit)), "b", "old b")
	wantFile(t, open(t), "b", "new b")
}

func TestResume(t *testing.T) {
	for name, c := range map[string]struct {
		kept        string
		ignoreRange bool
		want        []string
	}{
		"part":          {weights[:500], false, []string{"HEAD w", "GET w bytes=500-"}},
		"whole":         {weights, false, []string{"HEAD w"}},
		"range ignored": {weights[:500], true, []string{"HEAD w", "GET w bytes=500-"}},
		"damaged":       {"xxx", false, []string{"HEAD w", "GET w bytes=3-", "GET w"}},
		"too long":      {weights + "x", false, []string{"HEAD w", "GET w bytes=100001-", "GET w"}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, map[string]string{"w": weights})
			h.setHook(func(_ http.ResponseWriter, r *http.Request) bool {
				if c.ignoreRange {
					r.Header.Del("Range")
				}
				return false
			})
			write(t, filepath.Join(h.dir, "blobs", digest(weights)+".incomplete"), c.kept)
			var shown strings.Builder
			wantFile(t, open(t, hub.ShowProgress(&shown)), "w", weights)
			h.wantRequests(t, c.want...)
			if want := "\rw: 100.0 kB of 100.0 kB (100%)\n"; !strings.HasSuffix(shown.String(), want) {
				t.Errorf("progress is %q, want it to end in %q", shown.String(), want)
			}
		})
	}
}

// stall sends the first 1000 bytes of a fresh download, and then nothing.
func stall(w http.ResponseWriter, r *http.Request) bool {
	if r.Method != http.MethodGet || r.Header.Get("Range") != "" {
		return false
	}
	fmt.Fprint(w, weights[:1000])
	w.(http.Flusher).Flush()
	<-r.Context().Done()
	return true
}

func TestStalledDownloadResumes(t *testing.T) {
	h := newHub(t, map[string]string{"w": weights})
	h.setHook(stall)
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "0.5")
	wantFile(t, open(t), "w", weights)
	if got := h.requests(); !slices.Contains(got, "GET w bytes=1000-") {
		t.Errorf("no request resumed the download: %q", got)
	}
}

func TestCancelledDownloadResumes(t *testing.T) {
	h := newHub(t, map[string]string{"w": weights})
	h.setHook(stall)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	repo := open(t, hub.OnProgress(func(p hub.Progress) {
		if p.Done == 1000 {
			cancel()
		}
	}))
	if _, err := repo.File(ctx, "w"); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want context.Canceled", err)
	}
	wantFile(t, open(t), "w", weights)
	h.wantRequests(t, "HEAD w", "GET w", "HEAD w", "GET w bytes=1000-")
}

func TestWrongContentIsNotKept(t *testing.T) {
	const helloInGit = "ce013625030ba8dba906f756967f9e9ca394464a" // echo hello | git hash-object --stdin
	for _, etag := range []string{helloInGit, digest("hello\n")} {
		h := newHub(t, nil)
		for _, c := range []struct{ sent, want string }{{"jello\n", "damaged"}, {"hello, world\n", "more than"}, {"hello\n", ""}} {
			h.setHook(func(w http.ResponseWriter, r *http.Request) bool {
				w.Header().Set("ETag", `W/"`+etag+`"`)
				w.Header().Set("X-Linked-Size", "6")
				serve(w, r, c.sent)
				return true
			})
			if c.want != "" {
				wantError(t, open(t), "f", c.want)
			} else {
				wantFile(t, open(t), "f", c.sent)
			}
		}
	}
}

func TestConcurrentDownloadsShareOneTransfer(t *testing.T) {
	h := newHub(t, map[string]string{"w": weights})
	shared := open(t)
	var wg sync.WaitGroup
	for range 8 {
		own := open(t)
		wg.Go(func() { wantFile(t, shared, "w", weights) })
		wg.Go(func() { wantFile(t, own, "w", weights) })
	}
	wg.Wait()
	if gets := slices.DeleteFunc(h.requests(), func(r string) bool { return r == "HEAD w" }); len(gets) != 1 {
		t.Errorf("downloads are %q, want one", gets)
	}
}

func TestTokenStaysWithTheHub(t *testing.T) {
	// The storage differs from the hub by port alone, which net/http takes for the same site.
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != "" || r.Method != http.MethodGet {
			t.Errorf("the storage got a %s with the credentials %q", r.Method, got)
		}
		serve(w, r, weights)
	}))
	defer storage.Close()
	for _, saved := range []bool{false, true} {
		h := newHub(t, nil)
		h.setHook(func(w http.ResponseWriter, r *http.Request) bool {
			switch {
			case r.Header.Get("Authorization") != "Bearer secret":
				w.WriteHeader(http.StatusUnauthorized)
			case r.URL.Path != "/renamed":
				http.Redirect(w, r, "/renamed", http.StatusTemporaryRedirect)
			default:
				w.Header().Set("X-Repo-Commit", commit)
				w.Header().Set("X-Linked-Etag", `"`+digest(weights)+`"`)
				http.Redirect(w, r, storage.URL, http.StatusFound)
			}
			return true
		})
		wantError(t, open(t), "w", "set HF_TOKEN")
		if saved {
			write(t, filepath.Join(os.Getenv("HF_HOME"), "token"), "secret\n")
		} else {
			t.Setenv("HF_TOKEN", "secret")
		}
		wantFile(t, open(t), "w", weights)
	}
}

func TestNamesStayInsideTheFolder(t *testing.T) {
	h := newHub(t, map[string]string{"f": "x"})
	for _, bad := range []string{"..", "../x", "a/../../x", "/x", `..\x`, "C:x", "."} {
		wantError(t, open(t), bad, "inside the model's folder")
		if _, err := hub.Open(model, hub.Revision(bad)); err == nil {
			t.Errorf("the revision %q was accepted", bad)
		}
		h.wantRequests(t)
		for _, header := range []string{"ETag", "X-Linked-Etag", "X-Repo-Commit"} {
			h.setHook(func(w http.ResponseWriter, _ *http.Request) bool {
				w.Header().Set(header, bad)
				return false
			})
			wantError(t, open(t), "f", "invalid")
			h.wantRequests(t, "HEAD f")
		}
	}
	if _, err := os.Stat(h.root); err == nil {
		t.Error("a refused name wrote to the cache")
	}
	for _, bad := range []string{"", "./missing", "a/b/c", "a--b", "../missing", "a/b?c"} {
		if _, err := hub.Open(bad); err == nil {
			t.Errorf("the model name %q was accepted", bad)
		}
	}
}

func TestUnknownModelIsNotAMissingFile(t *testing.T) {
	newHub(t, nil).setHook(func(w http.ResponseWriter, _ *http.Request) bool {
		w.Header().Set("X-Error-Code", "RepoNotFound")
		w.WriteHeader(http.StatusNotFound)
		return true
	})
	wantError(t, open(t), "config.json", "RepoNotFound")
}

func TestShardedWeights(t *testing.T) {
	h := newHub(t, map[string]string{
		"model.safetensors.index.json": `{"weight_map": {"x": "2", "y": "1", "z": "2"}}`, "1": "one", "2": "two",
	})
	paths, err := open(t).Weights(t.Context())
	if err != nil || len(paths) != 2 {
		t.Fatalf("got %q, %v", paths, err)
	}
	wantContent(t, paths[0], "one")
	wantContent(t, paths[1], "two")

	h.requests()
	if err := os.RemoveAll(filepath.Join(h.dir, ".no_exist")); err != nil {
		t.Fatal(err)
	}
	if again, err := open(t).Weights(t.Context()); !slices.Equal(again, paths) {
		t.Errorf("from the cache: got %q, %v", again, err)
	}
	h.wantRequests(t)
}

func TestFolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "model")
	write(t, filepath.Join(dir, "config.json"), "{}")
	write(t, filepath.Join(dir, "../outside"), "private")
	repo, err := hub.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	wantFile(t, repo, "config.json", "{}")
	if _, err := repo.Weights(t.Context()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("without weights: got %v", err)
	}
	write(t, filepath.Join(dir, "model.safetensors.index.json"), `{"weight_map": {"x": "../outside"}}`)
	if paths, err := repo.Weights(t.Context()); err == nil {
		t.Errorf("the index reached %q", paths)
	}
	write(t, filepath.Join(dir, "model.safetensors"), "w")
	if paths, err := repo.Weights(t.Context()); !slices.Equal(paths, []string{filepath.Join(dir, "model.safetensors")}) {
		t.Errorf("got %q, %v", paths, err)
	}
}

func TestAnErrorNamesTheRevision(t *testing.T) {
	newHub(t, map[string]string{"config.json": "{}"})
	_, err := open(t, hub.Revision(commit2)).File(t.Context(), "config.json")
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), `at revision "`+commit2) {
		t.Errorf("got %v, want that the revision has no such file", err)
	}
}
