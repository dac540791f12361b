package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/slope/slope/internal/devices"
	"github.com/slope/slope/models"
	"github.com/slope/slope/models/hub"
	"github.com/slope/slope/nn"
)

// modelFlags are those of each subcommand that runs a pretrained model.
type modelFlags struct {
	name, revision, device string
	refresh                bool
}

func (f *modelFlags) register(cmd *cobra.Command, defaultModel string) {
	cmd.Flags().StringVar(&f.name, "model", defaultModel, "a folder, or the `name` of a model on the Hugging Face Hub")
	cmd.Flags().StringVar(&f.revision, "revision", "main", "the model's branch, tag or commit")
	cmd.Flags().BoolVar(&f.refresh, "refresh", false, "ask the hub for a newer version than the cached one")
	cmd.Flags().StringVar(&f.device, "device", "cpu", devices.Usage)
}

// loadModel loads the model that f names, on the chosen device.
func loadModel[M any](cmd *cobra.Command, f modelFlags, load func(context.Context, string, ...hub.Option) (*M, error)) (*M, error) {
	device, err := devices.Open(f.device)
	if err != nil {
		return nil, err
	}
	opts := []hub.Option{hub.Revision(f.revision), hub.ShowProgress(cmd.ErrOrStderr())}
	if f.refresh {
		opts = append(opts, hub.Refresh())
	}
	m, err := load(cmd.Context(), f.name, opts...)
	if err != nil {
		return nil, err
	}
	return m, nn.To(m, device)
}

// oneArgument says what the argument is, since the usual mistake is a text without its quotes.
func oneArgument(want string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("got %d arguments, want one %s", len(args), want)
		}
		return nil
	}
}

func suggestTruncate(err error) error {
	if errors.Is(err, models.ErrTooLong) {
		return fmt.Errorf("%w; --truncate cuts it short", err)
	}
	return err
}
