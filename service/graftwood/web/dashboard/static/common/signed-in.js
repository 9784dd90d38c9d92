// Ends a sign-in that needed a tab of its own, and lets the page that waits for it go on.
new BroadcastChannel("signed in").postMessage(null);
window.close();
