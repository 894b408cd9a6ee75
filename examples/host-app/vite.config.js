export default {
  build: {
    chunkSizeWarningLimit: 800,
    // "use client" is for frameworks that render on a server, and means nothing here.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
};
