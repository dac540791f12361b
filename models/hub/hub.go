// Package hub finds a model's files, in a local folder or on the Hugging Face Hub.
//
// Downloads go to the cache that Python's huggingface_hub uses, so either
// reuses what the other fetched. The network is used only for files that the
// cache knows nothing of. The package honours HF_HOME, HF_HUB_CACHE,
// HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE.
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// ErrOffline reports that a file is not cached and HF_HUB_OFFLINE forbids fetching it.
var ErrOffline = errors.New("not in the cache, and HF_HUB_OFFLINE is set")

// A Repo is the set of files that make up one model. All files of a hub model
// come from one commit. A Repo is safe for concurrent use.
type Repo struct {
	name   string
	folder bool // name is a local folder, and the fields below are unused

	options
	cache  cache
	remote *remote // nil when offline

	mu     sync.Mutex
	commit string // empty until the cache or the hub resolves the revision
}

// An Option changes how [Open] finds a hub model. Folders ignore options.
type Option func(*options)

type options struct {
	revision string
	refresh  bool
	progress func(Progress)
}

// Revision selects a branch, a tag or a full commit hash. The default is main.
func Revision(revision string) Option { return func(o *options) { o.revision = revision } }

// Refresh asks the hub for the revision's newest commit. Without it, a cached
// model stays at the commit that was last fetched.
func Refresh() Option { return func(o *options) { o.refresh = true } }

// OnProgress has report called as downloads advance. Files that are fetched
// concurrently call it concurrently.
func OnProgress(report func(Progress)) Option { return func(o *options) { o.progress = report } }

// Open opens the folder called name if there is one, and otherwise the hub model
// of that name, such as "openai-community/gpt2". It makes no network call.
func Open(name string, opts ...Option) (*Repo, error) {
	info, err := os.Stat(name)
	if err == nil && info.IsDir() {
		return &Repo{name: name, folder: true}, nil
	}
	// A program may well be named as the model that it loads, such as gpt2.
	if err == nil && filepath.Ext(name) != "" {
		return nil, fmt.Errorf("hub: %q is a file: give the folder that holds the model's config.json and weights", name)
	}
	if !isModelName(name) {
		return nil, fmt.Errorf("hub: %q is neither a folder nor a model name like owner/model", name)
	}
	r := &Repo{name: name}
	for _, opt := range opts {
		opt(&r.options)
	}
	r.revision = cmp.Or(r.revision, "main")
	if !isLocalName(r.revision) {
		return nil, fmt.Errorf("hub: %q is not a branch, tag or commit", r.revision)
	}
	env, err := readEnvironment()
	if err != nil {
		return nil, fmt.Errorf("hub: %w", err)
	}
	r.cache = newCache(env.cacheDir, name)
	if env.offline {
		r.refresh = false
	} else {
		r.remote = newRemote(env, name)
	}
	if isCommit(r.revision) {
		r.commit = r.revision
	} else if !r.refresh {
		r.commit = r.cache.readRef(r.revision)
	}
	return r, nil
}

// Name returns the name that was given to [Open].
func (r *Repo) Name() string { return r.name }

// File returns the local path of one of the model's files, and downloads it if
// need be. The name is relative and uses slashes, as in "1_Pooling/config.json".
// If the model has no such file, the error wraps [fs.ErrNotExist].
func (r *Repo) File(ctx context.Context, name string) (string, error) {
	path, err := r.local(name)
	if errors.Is(err, errUncached) {
		path, err = r.fetch(ctx, name)
	}
	if err != nil && !r.folder && r.revision != "main" {
		return "", fmt.Errorf("hub: %s at revision %q: %q: %w", r.name, r.revision, name, err)
	} else if err != nil {
		return "", fmt.Errorf("hub: %s: %q: %w", r.name, name, err)
	}
	return path, nil
}

var errUncached = errors.New("not in the cache")

// local answers from the disk alone, with errUncached if only the hub can tell.
func (r *Repo) local(name string) (string, error) {
	if !isLocalName(name) {
		return "", errors.New("not a file name inside the model's folder")
	}
	if r.folder {
		path := filepath.Join(r.name, name)
		_, err := os.Stat(path)
		return path, err
	}
	commit := r.pin("")
	if commit == "" {
		return "", errUncached
	}
	if path := r.cache.snapshot(commit, name); isFile(path) {
		return path, nil
	}
	if marker := r.cache.absence(commit, name); marker != "" && !r.refresh {
		return "", fmt.Errorf("%w (to ask the hub again, remove %s)", fs.ErrNotExist, marker)
	}
	return "", errUncached
}

// pin fixes the Repo at commit unless it is fixed already, and returns where it is fixed.
func (r *Repo) pin(commit string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.commit = cmp.Or(r.commit, commit)
	return r.commit
}

// fetch brings a file from the hub into the cache.
func (r *Repo) fetch(ctx context.Context, name string) (string, error) {
	if r.remote == nil {
		return "", ErrOffline
	}
	asked := r.pin("")
	file, err := r.remote.stat(ctx, cmp.Or(asked, r.revision), name)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return "", err
	}
	commit := r.pin(file.commit)
	if file.commit != "" && file.commit != commit {
		if asked == "" {
			return r.fetch(ctx, name) // the branch moved while another file fixed the commit
		}
		return "", fmt.Errorf("asked for commit %s, but the hub sent %s", asked, file.commit)
	}
	if asked == "" && commit != "" {
		if err := r.cache.writeRef(r.revision, commit); err != nil {
			return "", err
		}
	}
	if missing {
		if commit != "" {
			r.cache.markAbsent(commit, name, file.commit != "")
		}
		return "", err
	}
	path := r.cache.snapshot(commit, name)
	return path, r.cache.fill(ctx, path, file.etag, func(part *os.File) error {
		return r.remote.download(ctx, file, part, r.progress)
	})
}
