package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/slope/slope/bench/workload"
	"github.com/slope/slope/dist"
	"github.com/slope/slope/nn"
	"github.com/slope/slope/optim"
	"github.com/slope/slope/tensor"
)

// timeRanks prints the samples a second of all ranks together, when each takes a whole batch of the workload.
// It counts steps and not seconds, since every rank must take the same number.
func timeRanks(ctx context.Context, chosen []workload.Workload, steps int) error {
	return dist.Run(func(world *dist.World) error {
		for _, w := range chosen {
			w.Parallel = func(model nn.Layer, opt *optim.Optimizer) (workload.Update, error) {
				parallel, err := world.Parallel(model, opt)
				return func(p *tensor.Pass, grads *tensor.Grads) { parallel.Step(p, grads, w.Input[0]) }, err
			}
			rng := nn.Seed(uint64(world.Rank()))
			trainer, err := w.Trainer(rng, workload.Compiled, tensor.CPU)
			if err != nil {
				return err
			}
			batch, times := w.Batch(rng), make([]time.Duration, steps)
			for i := range times {
				start := time.Now()
				if _, err := trainer.Step.Run(ctx, batch); err != nil {
					return err
				}
				times[i] = time.Since(start)
			}
			params, err := nn.Params(trainer.Model)
			if err != nil {
				return err
			}
			bytes := 0
			for _, v := range params {
				bytes += v.Size() * v.DType().Size()
			}
			slices.Sort(times)
			if median := times[steps/2]; world.Rank() == 0 {
				fmt.Printf("%-9s %d ranks of %d threads: %d bytes of gradients and %v a step, %.0f samples a second\n",
					w.Name, world.Ranks(), tensor.Threads(), bytes, median.Round(time.Microsecond), float64(world.Ranks()*w.Input[0])/median.Seconds())
			}
		}
		return nil
	})
}
