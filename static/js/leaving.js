// Sends the App's manifest on to GitHub. Without scripts, the form has a button.

document.getElementById("leaving").submit();
